<mujoco model="finger">
  <!-- A round fingertip that moves in a plane, and a box that it does not yet touch. -->
  <option timestep="0.01"/>
  <default>
    <geom friction="0.4"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0.6 0.6 0.1"/>
    <body name="finger" pos="-0.1 0 0.025">
      <joint name="across" type="slide" axis="1 0 0" damping="10"/>
      <joint name="along" type="slide" axis="0 1 0" damping="10"/>
      <geom name="finger" size="0.015" mass="0.1"/>
    </body>
    <body name="box" pos="0 0 0.025">
      <freejoint/>
      <geom name="box" type="box" size="0.06 0.06 0.025" mass="0.3"/>
    </body>
  </worldbody>
</mujoco>
