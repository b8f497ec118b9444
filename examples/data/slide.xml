<mujoco model="sliding block">
  <!--
    The scene for slide.csv, which is synthetic: the closed form of a block that slides to rest from 2 m/s with a
    friction of 0.3, at 100 Hz, plus normal noise of 1 mm. In Python, with NumPy:

      t = np.arange(100) / 100
      moving = np.minimum(t, 2 / (0.3 * 9.81))
      x = 2 * moving - 0.3 * 9.81 * moving**2 / 2 + np.random.default_rng(0).normal(0, 0.001, 100)

    The friction below is a poor guess on purpose.
  -->
  <option timestep="0.002"/>
  <default>
    <geom friction="0.8"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 0.1"/>
    <body name="block" pos="0 0 0.02">
      <freejoint/>
      <geom name="block" type="box" size="0.1 0.1 0.02" mass="1"/>
    </body>
  </worldbody>
</mujoco>
