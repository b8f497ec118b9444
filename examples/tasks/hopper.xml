<mujoco model="hopper">
  <!-- A body on one telescopic leg, in the vertical plane, before a step of 15 cm. -->
  <compiler angle="radian"/>
  <option timestep="0.005"/>
  <default>
    <geom friction="1"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="2 1 0.1"/>
    <geom name="step" type="box" pos="0.65 0 0.075" size="0.35 0.4 0.075"/>
    <body name="trunk" pos="0 0 0.53">
      <joint name="forward" type="slide" axis="1 0 0"/>
      <joint name="up" type="slide" axis="0 0 1"/>
      <joint name="pitch" axis="0 1 0"/>
      <geom name="trunk" type="capsule" fromto="-0.25 0 0 0.25 0 0" size="0.05" mass="4"/>
      <body name="thigh">
        <joint name="hip" axis="0 1 0" damping="1" armature="0.01"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.25" size="0.025" mass="0.4" contype="0" conaffinity="0"/>
        <body name="foot" pos="0 0 -0.5">
          <joint name="leg" type="slide" axis="0 0 1" damping="30"/>
          <geom type="capsule" fromto="0 0 0 0 0 0.3" size="0.012" mass="0.1" contype="0" conaffinity="0"/>
          <geom name="foot" size="0.03" mass="0.1"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="hip" joint="hip" kp="40" ctrlrange="-1 1"/>
    <position name="leg" joint="leg" kp="1500" ctrlrange="-0.1 0.3"/>
  </actuator>
</mujoco>
