<mujoco model="sliding block">
  <option timestep="0.002"/>
  <default>
    <geom friction="0.3000000000009817"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 0.1"/>
    <body name="block" pos="0 0 0.02">
      <freejoint/>
      <geom name="block" type="box" size="0.1 0.1 0.02" mass="1"/>
    </body>
  </worldbody>
</mujoco>
