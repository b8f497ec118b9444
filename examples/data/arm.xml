<!-- A small arm with a parallel gripper, poised over a cube. Its dimensions are made up. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <default>
    <geom friction="0.8"/>
    <default class="link">
      <joint axis="0 1 0" range="-2.5 2.5" armature="0.02" damping="0.2" frictionloss="0.02"/>
      <geom type="capsule" size="0.02" density="600"/>
      <position kp="400" kv="20" ctrlrange="-2.5 2.5" forcerange="-30 30"/>
    </default>
    <default class="finger">
      <joint type="slide" range="0 0.025" armature="0.1" damping="20"/>
      <geom type="box" size="0.012 0.004 0.025" mass="0.02"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="1 1 0.1"/>
    <body name="turret" pos="0 0 0.05" childclass="link" gravcomp="1">
      <joint name="waist" axis="0 0 1"/>
      <geom fromto="0 0 0 0 0 0.06" size="0.03"/>
      <body name="upper_arm" pos="0 0 0.1" gravcomp="1">
        <joint name="shoulder"/>
        <geom fromto="0 0 0 0.25 0 0"/>
        <body name="forearm" pos="0.25 0 0" gravcomp="1">
          <joint name="elbow"/>
          <geom fromto="0 0 0 0.25 0 0"/>
          <body name="hand" pos="0.25 0 0" gravcomp="1">
            <joint name="wrist"/>
            <geom type="box" pos="0 0 -0.04" size="0.015 0.04 0.01"/>
            <site name="grip" pos="0 0 -0.09"/>
            <body name="left" pos="0 0.034 -0.075" childclass="finger" gravcomp="1">
              <joint name="left" axis="0 -1 0"/>
              <geom/>
            </body>
            <body name="right" pos="0 -0.034 -0.075" childclass="finger" gravcomp="1">
              <joint name="right" axis="0 1 0"/>
              <geom/>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="cube" pos="0.35 0 0.02">
      <freejoint/>
      <geom name="cube" type="box" size="0.02 0.02 0.02" mass="0.1"/>
    </body>
  </worldbody>

  <equality>
    <joint joint1="right" joint2="left"/>
  </equality>

  <actuator>
    <position name="waist" joint="waist" class="link"/>
    <position name="shoulder" joint="shoulder" class="link"/>
    <position name="elbow" joint="elbow" class="link"/>
    <position name="wrist" joint="wrist" class="link"/>
    <motor name="squeeze" joint="left" ctrlrange="-10 10"/>
  </actuator>
</mujoco>
