//! The TaskManager port, over the Java threads that make the Binder calls.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use a1_bridge::{Call, DeviceConnection, Handle, TaskManager};

use crate::calls::{CallQueue, Lane};
use crate::handles::lock;

const RELEASE_DEADLINE: Duration = Duration::from_secs(3);
const WITHDRAWN: &str = r#"{"error":{"reason_code":"WITHDRAWN"}}"#;

/// One connection to one instance of DeviceAgent.
pub struct Session {
    pub connection: DeviceConnection,
    calls: Arc<CallQueue<Call>>,
    /// Closes when the core lets go of the port.
    released: Mutex<mpsc::Receiver<()>>,
}

impl Session {
    pub fn open(core: &Handle) -> Self {
        let calls = Arc::new(CallQueue::new());
        let (held, released) = mpsc::channel();
        let connection =
            core.device_connected(Box::new(Port { calls: calls.clone(), _held: held }));
        Self { connection, calls, released: Mutex::new(released) }
    }

    pub fn next_call(&self) -> Option<Call> {
        loop {
            let call = self.calls.take()?;
            if !call.is_withdrawn() {
                return Some(call);
            }
            self.reply(call.id, Some(WITHDRAWN));
        }
    }

    pub fn reply(&self, id: u64, answer: Option<&str>) {
        self.calls.finish(id);
        match answer {
            Some(json) => self.connection.reply(id, json),
            None => self.connection.reply_lost(id),
        }
    }

    /// Waits for the core to notice, or its "connection ended" would replace the cause that Java gives next.
    pub fn close(&self) {
        self.calls.close();
        self.connection.close();
        let _ = lock(&self.released).recv_timeout(RELEASE_DEADLINE);
    }
}

struct Port {
    calls: Arc<CallQueue<Call>>,
    _held: mpsc::Sender<()>,
}

impl TaskManager for Port {
    fn call(&self, call: Call) {
        let lane = match call.is_stop {
            true if call.is_cancel => Lane::Cancel,
            true => Lane::Stop,
            false => Lane::Ordinary,
        };
        self.calls.push(call.id, lane, call);
    }
}

impl Drop for Port {
    /// A core that has ended, even by a panic, leaves no call behind to run unwatched.
    fn drop(&mut self) {
        self.calls.close();
    }
}
