<mujoco model="cartpole">
  <!-- A pole that hangs from a cart. It is upright at an angle of pi. -->
  <option timestep="0.01"/>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <geom name="rail" type="capsule" fromto="-1.2 0 1 1.2 0 1" size="0.01"/>
    <body name="cart" pos="0 0 1">
      <joint name="slide" type="slide" axis="1 0 0" damping="0.1"/>
      <geom name="cart" type="box" size="0.1 0.05 0.04" mass="1"/>
      <body name="pole">
        <joint name="hinge" axis="0 1 0" damping="0.002"/>
        <geom name="pole" type="capsule" fromto="0 -0.07 0 0 -0.07 -0.6" size="0.015" mass="0.2"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="motor" joint="slide" ctrlrange="-10 10"/>
  </actuator>
</mujoco>
