<mujoco model="pivot">
  <!-- A tall box on a rough floor, and a fingertip that moves in the vertical plane. -->
  <option timestep="0.005"/>
  <default>
    <geom friction="0.8"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0.6 0.6 0.1"/>
    <body name="finger" pos="-0.08 0 0.13" gravcomp="1">
      <joint name="across" type="slide" axis="1 0 0" damping="10"/>
      <joint name="up" type="slide" axis="0 0 1" damping="10"/>
      <geom name="finger" size="0.015" mass="0.1"/>
    </body>
    <body name="box" pos="0 0 0.08">
      <freejoint/>
      <geom name="box" type="box" size="0.05 0.06 0.08" mass="0.4"/>
    </body>
  </worldbody>
</mujoco>
