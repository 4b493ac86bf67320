package robot.a1.deviceagent;

import robot.a1.deviceagent.ITaskListener;

/**
 * The TaskManager as the bridge assumes it; docs/device-agent.md has the JSON of each call.
 *
 * Every String method answers {"ok": {...}} or {"error": {"reason_code": "..."}}.
 * The numbers are the wire format: never change or reuse one.
 */
interface ITaskManager {
    /** Returns true. Events and contexts go to the listener until it dies or is unregistered. */
    boolean registerListener(ITaskListener listener) = 0;
    oneway void unregisterListener(ITaskListener listener) = 1;

    String submitTask(String args) = 2;
    String scheduleTask(String args) = 3;
    String submitWorkflow(String args) = 4;
    String scheduleWorkflow(String args) = 5;
    String cancelTask(String args) = 6;
    String cancelWorkflow(String args) = 7;
    String getTaskStatus(String args) = 8;
    String listTasks(String args) = 9;
    String getQueueStatus(String args) = 10;
    String getPlanningContext(String args) = 11;
    String getInfo(String args) = 12;
}
