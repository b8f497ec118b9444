<mujoco model="two_balls">
  <!-- Two elastic balls without gravity or friction. -->
  <option timestep="0.0020833333333333333" gravity="0 0 0"/>
  <worldbody>
    <body name="a" pos="-2 -2 0">
      <freejoint/>
      <geom name="a" size="0.2" mass="1"/>
    </body>
    <body name="b" pos="-1 -1 0">
      <freejoint/>
      <geom name="b" size="0.2" mass="1"/>
    </body>
  </worldbody>
</mujoco>
