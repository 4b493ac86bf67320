<?xml version="1.0" encoding="utf-8"?>
<vector xmlns:android="http://schemas.android.com/apk/res/android"
    android:width="24dp" android:height="24dp" android:viewportWidth="24" android:viewportHeight="24">
    <path android:fillColor="#FF808080" android:pathData="M2,7h20v11h-4a6,6 0,0 0,-12 0h-4z" />
</vector>
