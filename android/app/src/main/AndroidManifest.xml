<?xml version="1.0" encoding="utf-8"?>
<!-- Complete by itself: no manifest merger runs, so it repeats the library's permissions. -->
<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="robot.a1.bridge">
    <uses-sdk android:minSdkVersion="28" android:targetSdkVersion="35" />

    <uses-permission android:name="android.permission.INTERNET" />
    <uses-permission android:name="android.permission.ACCESS_NETWORK_STATE" />
    <uses-permission android:name="android.permission.WAKE_LOCK" />
    <uses-permission android:name="android.permission.QUERY_ALL_PACKAGES" />
    <uses-permission android:name="robot.a1.deviceagent.permission.TASK_MANAGER" />

    <uses-permission android:name="android.permission.FOREGROUND_SERVICE" />
    <uses-permission android:name="android.permission.FOREGROUND_SERVICE_SPECIAL_USE" />
    <uses-permission android:name="android.permission.POST_NOTIFICATIONS" />
    <uses-permission android:name="android.permission.RECEIVE_BOOT_COMPLETED" />

    <!-- Not directBootAware: the token stays in credential-encrypted storage. -->
    <application
        android:allowBackup="false"
        android:extractNativeLibs="false"
        android:icon="@drawable/ic_bridge"
        android:label="@string/app_name">

        <service
            android:name=".app.BridgeService"
            android:exported="false"
            android:foregroundServiceType="specialUse">
            <property
                android:name="android.app.PROPERTY_SPECIAL_USE_FGS_SUBTYPE"
                android:value="Runs cloud workflows on the robot that this device controls" />
        </service>

        <receiver android:name=".app.StartReceiver" android:exported="false">
            <intent-filter>
                <action android:name="android.intent.action.BOOT_COMPLETED" />
                <action android:name="android.intent.action.MY_PACKAGE_REPLACED" />
            </intent-filter>
        </receiver>

        <provider
            android:name=".app.ServiceAdminProvider"
            android:authorities="robot.a1.bridge.admin"
            android:exported="true"
            android:permission="android.permission.DUMP" />
    </application>
</manifest>
