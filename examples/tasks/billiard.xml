<mujoco model="billiard">
  <!-- Two pool balls on cloth, and the cushion along one side. -->
  <option timestep="0.002"/>
  <default>
    <geom friction="0.2"/>
  </default>
  <worldbody>
    <geom name="cloth" type="plane" size="1.3 0.65 0.1"/>
    <geom name="cushion" type="box" pos="0 0.66 0.03" size="1.3 0.025 0.03"/>
    <site name="pocket" pos="0.9 -0.3 0.028575"/>
    <body name="cue" pos="-0.5 0 0.028575">
      <freejoint/>
      <geom name="cue" size="0.028575" mass="0.17"/>
    </body>
    <body name="red" pos="-0.2 0.3 0.028575">
      <freejoint/>
      <geom name="red" size="0.028575" mass="0.17"/>
    </body>
  </worldbody>
  <custom>
    <numeric name="cue+red.restitution" data="0.95"/>
    <numeric name="cue+red.friction" data="0.05"/>
    <numeric name="cushion.restitution" data="0.8"/>
  </custom>
</mujoco>
