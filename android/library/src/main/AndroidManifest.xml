<?xml version="1.0" encoding="utf-8"?>
<!-- The AAR's manifest, which Gradle merges into the host app's. -->
<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="robot.a1.bridge.library">
    <uses-sdk android:minSdkVersion="28" android:targetSdkVersion="35" />

    <uses-permission android:name="android.permission.INTERNET" />
    <uses-permission android:name="android.permission.ACCESS_NETWORK_STATE" />
    <uses-permission android:name="android.permission.WAKE_LOCK" />
    <!-- DeviceAgent's package is a setting, so <queries> cannot name it. -->
    <uses-permission android:name="android.permission.QUERY_ALL_PACKAGES" />
    <uses-permission android:name="robot.a1.deviceagent.permission.TASK_MANAGER" />

    <application>
        <provider
            android:name="robot.a1.bridge.AdminProvider"
            android:authorities="${applicationId}.admin"
            android:exported="true"
            android:permission="android.permission.DUMP" />
    </application>
</manifest>
