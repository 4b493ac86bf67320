<?xml version="1.0" encoding="utf-8"?>
<resources>
    <string name="app_name">A1 Bridge</string>
    <string name="starting">Starting</string>
    <string name="unprovisioned">Waiting for settings</string>
    <string name="failed">Not running: %1$s</string>
    <string name="running">Cloud %1$s · DeviceAgent %2$s · Workflows: %3$d</string>
    <string name="connected">connected</string>
    <string name="disconnected">offline</string>
</resources>
