<mujoco model="quadruped">
  <!-- A quadruped with three servos in each leg, which stands with bent knees when they are all at zero. -->
  <compiler angle="radian"/>
  <option timestep="0.005"/>
  <default>
    <geom friction="0.8" conaffinity="0"/>
    <joint damping="1.5" armature="0.02"/>
    <position kp="60" ctrlrange="-0.7 0.7"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 0.1" conaffinity="1"/>
    <body name="trunk" pos="0 0 0.32">
      <freejoint/>
      <geom name="trunk" type="box" size="0.22 0.08 0.04" mass="5"/>
      <site name="imu" pos="0.05 0 0.04"/>
      <body name="fl_thigh" pos="0.2 0.12 0">
        <joint name="fl_roll" axis="1 0 0"/>
        <joint name="fl_hip" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 -0.12 0 -0.15" size="0.02" mass="0.7"/>
        <body name="fl_shank" pos="-0.12 0 -0.15">
          <joint name="fl_knee" axis="0 1 0"/>
          <geom type="capsule" fromto="0 0 0 0.12 0 -0.15" size="0.012" mass="0.15" contype="0"/>
          <geom name="fl_foot" pos="0.12 0 -0.15" size="0.02" mass="0.05"/>
        </body>
      </body>
      <body name="fr_thigh" pos="0.2 -0.12 0">
        <joint name="fr_roll" axis="1 0 0"/>
        <joint name="fr_hip" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 -0.12 0 -0.15" size="0.02" mass="0.7"/>
        <body name="fr_shank" pos="-0.12 0 -0.15">
          <joint name="fr_knee" axis="0 1 0"/>
          <geom type="capsule" fromto="0 0 0 0.12 0 -0.15" size="0.012" mass="0.15" contype="0"/>
          <geom name="fr_foot" pos="0.12 0 -0.15" size="0.02" mass="0.05"/>
        </body>
      </body>
      <body name="hl_thigh" pos="-0.2 0.12 0">
        <joint name="hl_roll" axis="1 0 0"/>
        <joint name="hl_hip" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 -0.12 0 -0.15" size="0.02" mass="0.7"/>
        <body name="hl_shank" pos="-0.12 0 -0.15">
          <joint name="hl_knee" axis="0 1 0"/>
          <geom type="capsule" fromto="0 0 0 0.12 0 -0.15" size="0.012" mass="0.15" contype="0"/>
          <geom name="hl_foot" pos="0.12 0 -0.15" size="0.02" mass="0.05"/>
        </body>
      </body>
      <body name="hr_thigh" pos="-0.2 -0.12 0">
        <joint name="hr_roll" axis="1 0 0"/>
        <joint name="hr_hip" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 -0.12 0 -0.15" size="0.02" mass="0.7"/>
        <body name="hr_shank" pos="-0.12 0 -0.15">
          <joint name="hr_knee" axis="0 1 0"/>
          <geom type="capsule" fromto="0 0 0 0.12 0 -0.15" size="0.012" mass="0.15" contype="0"/>
          <geom name="hr_foot" pos="0.12 0 -0.15" size="0.02" mass="0.05"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="fl_roll" joint="fl_roll"/>
    <position name="fl_hip" joint="fl_hip"/>
    <position name="fl_knee" joint="fl_knee"/>
    <position name="fr_roll" joint="fr_roll"/>
    <position name="fr_hip" joint="fr_hip"/>
    <position name="fr_knee" joint="fr_knee"/>
    <position name="hl_roll" joint="hl_roll"/>
    <position name="hl_hip" joint="hl_hip"/>
    <position name="hl_knee" joint="hl_knee"/>
    <position name="hr_roll" joint="hr_roll"/>
    <position name="hr_hip" joint="hr_hip"/>
    <position name="hr_knee" joint="hr_knee"/>
  </actuator>
  <sensor>
    <accelerometer name="accelerometer" site="imu"/>
    <gyro name="gyro" site="imu"/>
  </sensor>
</mujoco>
