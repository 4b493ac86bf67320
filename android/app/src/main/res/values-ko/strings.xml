<?xml version="1.0" encoding="utf-8"?>
<resources>
    <string name="app_name">A1 브리지</string>
    <string name="starting">시작하는 중</string>
    <string name="unprovisioned">설정을 기다리는 중</string>
    <string name="failed">실행되지 않음: %1$s</string>
    <string name="running">클라우드 %1$s · DeviceAgent %2$s · 워크플로 %3$d개</string>
    <string name="connected">연결됨</string>
    <string name="disconnected">연결 끊김</string>
</resources>
