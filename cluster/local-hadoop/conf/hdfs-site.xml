<?xml version="1.0"?>
<configuration>
  <!-- Small blocks with one copy each, so that a short clip spans both nodes. -->
  <property>
    <name>dfs.blocksize</name>
    <value>1048576</value>
  </property>
  <property>
    <name>dfs.replication</name>
    <value>1</value>
  </property>
  <property>
    <name>dfs.namenode.http-address</name>
    <value>localhost:9870</value>
  </property>
  <!-- The NameNode knows a DataNode by the address that it calls from. Each DataNode calls
       through its own address, so the NameNode answers on all those of the namespace. -->
  <property>
    <name>dfs.namenode.rpc-bind-host</name>
    <value>0.0.0.0</value>
  </property>
  <property>
    <name>dfs.datanode.hostname</name>
    <value>${node}</value>
  </property>
  <property>
    <name>dfs.datanode.address</name>
    <value>${node}:9866</value>
  </property>
  <property>
    <name>dfs.datanode.http.address</name>
    <value>${node}:9864</value>
  </property>
  <property>
    <name>dfs.datanode.ipc.address</name>
    <value>${node}:9867</value>
  </property>
  <property>
    <name>dfs.namenode.redundancy.considerLoad</name>
    <value>false</value>
  </property>
</configuration>
