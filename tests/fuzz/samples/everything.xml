<mujoco model="m"><compiler angle="degree" eulerseq="zyx" settotalmass="9" boundmass="0.01"/>
<option timestep="0.002" density="1.2" viscosity="0.001" wind="1 0 0"><flag filterparent="disable"/></option>
<default><geom friction="0.5"/><default class="c"><joint damping="1" armature="0.1"/></default></default>
<custom><numeric name="restitution" data="0.5"/><numeric name="t.concave" data="1"/></custom>
<asset><mesh name="m" scale="0.1 0.1 0.1" vertex="0 0 0 1 0 0 0 1 0 0 0 1" face="0 2 1 0 1 3 0 3 2 1 2 3"/>
<hfield name="h" nrow="2" ncol="3" size="1 1 0.1 0.1" elevation="0 1 2 2 1 0"/></asset>
<worldbody><geom name="f" type="hfield" hfield="h"/><site name="s0" pos="0 0 2"/>
<frame pos="0 0 1" euler="0 10 0"><body name="a" childclass="c" gravcomp="0.5">
<joint name="j" axis="0 1 0" range="-9 9" ref="1" springdamper="1 1" frictionloss="0.1"/>
<geom name="g" type="capsule" fromto="0 0 0 0.2 0 0" size="0.02" condim="6"/>
<body name="b" pos="0.2 0 0" xyaxes="0 1 0 1 0 0"><joint name="k" type="slide"/><joint name="l" type="ball" range="0 30"/>
<inertial pos="0 0 0" mass="1" fullinertia="1 1 1 0.1 0 0"/><geom type="cylinder" size="0.1 0.1"/><site name="s1"/></body></body></frame>
<body name="t" pos="0 0 0.1" zaxis="1 1 1"><freejoint/><geom name="t" type="mesh" mesh="m"/><geom type="ellipsoid" size="0.1 0.2 0.1"/></body>
<body name="p" mocap="true" axisangle="0 0 1 5"><geom type="box" size="0.1 0.1 0.1"/></body></worldbody>
<contact><pair geom1="g" geom2="t" friction="1 1 0 0 0"/><exclude body1="a" body2="b"/></contact>
<tendon><fixed name="x" range="-1 1" stiffness="1" springlength="0 1"><joint joint="j" coef="2"/></fixed>
<spatial name="y" range="0 3" damping="1"><site site="s0"/><site site="s1"/><pulley divisor="2"/><site site="s0"/><site site="s1"/></spatial></tendon>
<equality><connect body1="b" anchor="0 0 0"/><weld body1="t" body2="p"/><joint joint1="j" joint2="k" polycoef="0 1 0 0 0"/><tendon tendon1="x"/></equality>
<actuator><motor joint="j" gear="2" ctrlrange="-1 1"/><position joint="k" kp="3" dampratio="1" forcerange="-1 1"/><velocity tendon="x"/>
<general site="s1" gear="1 0 0 0 0 1" dyntype="filter" dynprm="0.1" biastype="affine" biasprm="0 -1 -1"/></actuator>
<keyframe><key name="k" time="1" ctrl="1 0 0 0" act="1" mpos="0 0 1"/></keyframe></mujoco>
