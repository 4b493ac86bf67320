package robot.a1.bridge;

import android.os.Handler;
import android.os.Process;

/** The link to a TaskManager in this process, which needs no binding and no check of a signature. */
final class InProcessLink implements AgentLink {
    private final Handler control;
    private final Core core;
    private final TaskManagerAdapter adapter;
    private final Backoff backoff = new Backoff();
    private Attachment attachment;

    private final Runnable tryAgain = new Runnable() {
        @Override
        public void run() {
            open();
        }
    };

    /** {@code adapter} is null if the app has given none. */
    InProcessLink(Handler control, Core core, TaskManagerAdapter adapter) {
        this.control = control;
        this.core = core;
        this.adapter = adapter;
    }

    @Override
    public void open() {
        if (adapter == null) {
            core.deviceUnavailable("android.in_process is set, but the app has not called A1Bridge.useInProcess");
            return;
        }
        core.deviceUnavailable("waiting for DeviceAgent to accept the listener");
        final Attachment opened = new Attachment(adapter, Process.myUid());
        attachment = opened;
        opened.open(new Attachment.Outcome() {
            @Override
            public void onRegistered(final String refusal) {
                control.post(new Runnable() {
                    @Override
                    public void run() {
                        if (attachment == opened) {
                            registered(refusal);
                        }
                    }
                });
            }
        });
    }

    @Override
    public void close() {
        control.removeCallbacks(tryAgain);
        if (attachment != null) {
            attachment.close();
            attachment = null;
        }
    }

    private void registered(String refusal) {
        if (refusal == null) {
            attachment.serve(core);
            return;
        }
        close();
        core.deviceUnavailable(refusal);
        control.postDelayed(tryAgain, backoff.next());
    }
}
