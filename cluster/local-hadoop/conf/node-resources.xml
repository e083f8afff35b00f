<?xml version="1.0"?>
<configuration>
  <!-- YARN counts one GPU a node, so that requests for them are scheduled. No device is behind it. -->
  <property>
    <name>yarn.nodemanager.resource-type.yarn.io/gpu</name>
    <value>1</value>
  </property>
</configuration>
