<?xml version="1.0"?>
<robot name="r"><stiction><numeric name="friction" data="0.6"/></stiction>
<link name="a"><inertial><origin xyz="0 0 0.1" rpy="0 1 0"/><mass value="2"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>
<collision name="c"><geometry><box size="1 1 0.2"/></geometry></collision></link>
<link name="b"><inertial><mass value="1"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
<collision><origin xyz="0 0 1"/><geometry><cylinder radius="0.1" length="1"/></geometry></collision></link>
<link name="c"><inertial><mass value="1"/></inertial><collision><geometry><sphere radius="0.2"/></geometry></collision></link>
<link name="d"><collision><geometry><mesh filename="package://r/d.stl" scale="1 1 1"/></geometry></collision></link>
<link name="e"><inertial><mass value="1"/></inertial></link>
<joint name="j" type="revolute"><parent link="a"/><child link="b"/><axis xyz="0 1 0"/><origin xyz="0 0 0.5"/>
<limit lower="-1" upper="1" effort="5" velocity="1"/><dynamics damping="1" friction="0.1"/></joint>
<joint name="k" type="prismatic"><parent link="b"/><child link="c"/><limit lower="0" upper="1"/><mimic joint="j" multiplier="2" offset="0.1"/></joint>
<joint name="l" type="fixed"><parent link="c"/><child link="d"/></joint>
<joint name="m" type="planar"><parent link="a"/><child link="e"/></joint></robot>
