<!-- A three-joint arm that holds a payload. Its dimensions are made up. The joints' friction and the payload are guesses. -->
<mujoco model="arm with a payload">
  <compiler angle="radian"/>
  <default>
    <joint axis="0 1 0" armature="0.05" damping="0.1" frictionloss="0.1"/>
    <geom type="capsule" size="0.03" contype="0" conaffinity="0"/>
    <position kp="60" kv="3"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 0.1"/>
    <body name="turret">
      <joint name="waist" axis="0 0 1"/>
      <geom fromto="0 0 0.05 0 0 0.6" size="0.05" mass="2"/>
      <body name="upper_arm" pos="0 0 0.6">
        <joint name="shoulder"/>
        <geom fromto="0 0 0 0.3 0 0" mass="1.2"/>
        <body name="forearm" pos="0.3 0 0">
          <joint name="elbow"/>
          <geom fromto="0 0 0 0.25 0 0" mass="0.8"/>
          <body name="payload" pos="0.3 0 0">
            <geom type="box" size="0.04 0.04 0.04" mass="0.3"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="waist" joint="waist"/>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
  </actuator>
</mujoco>
