//! The native methods of `robot.a1.bridge.Native`.
//!
//! Calls go from Java to Rust only. Java's threads wait in `nextNotice` and `nextCall` for work, so
//! no Rust thread attaches to the VM, looks a class up or meets a Java exception. In the other
//! direction, [`export`] turns every error and panic into an `IllegalStateException`.

// An export must keep its name, and `no_mangle` counts as unsafe. There is no unsafe block.
#![allow(unsafe_code)]

mod calls;
mod device;
mod error;
mod handles;
mod logging;
mod notices;
mod provisioning;
mod running;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

use a1_bridge::Handle;
use a1_bridge::recording::saved_recordings;
use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::{JClass, JObjectArray, JString};
use jni::strings::JNIString;
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned, jni_mangle, jni_str};

use crate::device::Session;
use crate::error::Error;
use crate::handles::Handles;
use crate::running::{Answer, Running};

static CORES: Handles<Running> = Handles::new();
static SESSIONS: Handles<Session> = Handles::new();

type Strings<'l> = JObjectArray<'l, JString<'l>>;

/// Checks the settings. Gives what Android needs of them, as `AgentSettings` reads it.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn verify<'l>(env: EnvUnowned<'l>, _: JClass<'l>, settings_file: JString<'l>) -> Strings<'l> {
    export(env, |env| {
        let fields = provisioning::verify(&path(env, &settings_file)?)?;
        strings(env, Some(fields))
    })
}

/// Starts a core on a thread of its own. `boot_id` may be null.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn start<'l>(
    env: EnvUnowned<'l>,
    _: JClass<'l>,
    settings_file: JString<'l>,
    state_root: JString<'l>,
    boot_id: JString<'l>,
) -> jlong {
    export(env, |env| {
        let settings = provisioning::load(&path(env, &settings_file)?, &path(env, &state_root)?)?;
        Ok(CORES.insert(Running::start(settings, nullable(env, &boot_id)?)?))
    })
}

/// Whether the core ended in time. The handle is spent either way.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn stop<'l>(env: EnvUnowned<'l>, _: JClass<'l>, core: jlong, deadline_ms: jint) -> jboolean {
    export(env, |_| Ok(CORES.remove(core).is_none_or(|core| core.stop(millis(deadline_ms)))))
}

/// Waits for an event, a new summary or the core's failure. Null once the core has ended.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn next_notice<'l>(env: EnvUnowned<'l>, _: JClass<'l>, core: jlong) -> Strings<'l> {
    export(env, |env| {
        let notice = CORES.get(core).and_then(|core| core.notices.next());
        strings(env, notice.map(notices::Notice::into_fields))
    })
}

#[jni_mangle("robot.a1.bridge.Native")]
pub fn network_changed<'l>(env: EnvUnowned<'l>, _: JClass<'l>, core: jlong) {
    export(env, |_| {
        CORES.with(core, |core| core.handle.network_changed());
        Ok(())
    })
}

#[jni_mangle("robot.a1.bridge.Native")]
pub fn status<'l>(env: EnvUnowned<'l>, _: JClass<'l>, core: jlong, ms: jint) -> JString<'l> {
    export(env, |env| {
        let core = CORES.get(core).ok_or(Error::NotRunning)?;
        let status =
            core.ask(millis(ms), |handle| async move { handle.status().await.map(json) })?;
        Ok(JString::from_str(env, status)?)
    })
}

/// The text that `a1-bridge probe` prints. It is thrown if a check has failed. `trial` is null for
/// reads only.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn probe<'l>(
    env: EnvUnowned<'l>,
    _: JClass<'l>,
    core: jlong,
    trial: JString<'l>,
    ms: jint,
) -> JString<'l> {
    export(env, |env| {
        let core = CORES.get(core).ok_or(Error::NotRunning)?;
        let trial =
            nullable(env, &trial)?.map(|json| serde_json::from_value(json.parse()?)).transpose()?;
        let report = core.ask(millis(ms), |handle| async move {
            let report = match trial {
                Some(trial) => handle.probe_actively(trial).await,
                None => handle.probe().await,
            }?;
            let text = report.to_string();
            Some(if report.is_compatible() { Ok(text) } else { Err(Error::ProbeFailed(text)) })
        })?;
        Ok(JString::from_str(env, report)?)
    })
}

/// Gives the paths of the saved recordings, after saving a new one if `core` is running.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn recordings<'l>(
    env: EnvUnowned<'l>,
    _: JClass<'l>,
    core: jlong,
    settings_file: JString<'l>,
    state_root: JString<'l>,
    ms: jint,
) -> Strings<'l> {
    export(env, |env| {
        let settings = provisioning::load(&path(env, &settings_file)?, &path(env, &state_root)?)?;
        let save = |handle: Handle| async move {
            Some(handle.save_recording().await?.map(|saved| saved.name).map_err(Error::Recording))
        };
        // The earlier ones matter most when the disk is full or the core is stuck.
        if let Some(Err(error)) = CORES.get(core).map(|core| core.ask(millis(ms), save)) {
            log::warn!("cannot save a recording: {error}");
        }
        let saved = saved_recordings(&settings.state_dir);
        strings(env, Some(saved.iter().map(|it| it.path.to_string_lossy().into_owned()).collect()))
    })
}

/// Admits a cloud message, and gives its receipt.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn hand_over<'l>(
    env: EnvUnowned<'l>,
    _: JClass<'l>,
    core: jlong,
    message: JString<'l>,
    ms: jint,
) -> JString<'l> {
    export(env, |env| {
        let core = CORES.get(core).ok_or(Error::NotRunning)?;
        let text = message.try_to_string(env)?;
        let receipt =
            core.ask(millis(ms), |handle| async move { handle.hand_over(text).await.map(json) })?;
        Ok(JString::from_str(env, receipt)?)
    })
}

/// Begins a spoken turn, whose outcome comes as a notice. False if the core has ended.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn turn<'l>(
    env: EnvUnowned<'l>,
    _: JClass<'l>,
    core: jlong,
    ticket: jlong,
    said: JString<'l>,
) -> jboolean {
    export(env, |env| {
        // An error could quote the utterance. An empty one is rejected, and the user is told.
        let said = said
            .try_to_string(env)
            .ok()
            .and_then(|json| serde_json::from_value(json.parse().ok()?).ok());
        Ok(CORES.get(core).map(|core| core.begin_turn(ticket, said.unwrap_or_default())).is_some())
    })
}

/// Whether a voice agent hears what the cloud says first.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn listen<'l>(env: EnvUnowned<'l>, _: JClass<'l>, core: jlong, listens: jboolean) {
    export(env, |_| {
        CORES.with(core, |core| core.notices.set_speech_listener(listens));
        Ok(())
    })
}

#[jni_mangle("robot.a1.bridge.Native")]
pub fn voice_context<'l>(env: EnvUnowned<'l>, _: JClass<'l>, core: jlong, ms: jint) -> JString<'l> {
    export(env, |env| {
        let core = CORES.get(core).ok_or(Error::NotRunning)?;
        let context =
            core.ask(millis(ms), |handle| async move { handle.voice_context().await.map(json) })?;
        Ok(JString::from_str(env, context)?)
    })
}

#[jni_mangle("robot.a1.bridge.Native")]
pub fn device_unavailable<'l>(env: EnvUnowned<'l>, _: JClass<'l>, core: jlong, why: JString<'l>) {
    export(env, |env| {
        let reason = why.try_to_string(env)?;
        CORES.with(core, |core| core.handle.device_unavailable(reason));
        Ok(())
    })
}

/// Tells the core that DeviceAgent is there, and gives the handle of that session.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn connect<'l>(env: EnvUnowned<'l>, _: JClass<'l>, core: jlong) -> jlong {
    export(env, |_| {
        let core = CORES.get(core).ok_or(Error::NotRunning)?;
        Ok(SESSIONS.insert(Session::open(&core.handle)))
    })
}

#[jni_mangle("robot.a1.bridge.Native")]
pub fn disconnect<'l>(env: EnvUnowned<'l>, _: JClass<'l>, session: jlong) {
    export(env, |_| {
        if let Some(session) = SESSIONS.remove(session) {
            session.close();
        }
        Ok(())
    })
}

/// How many threads must loop over `nextCall` and `reply`, so that some are always left for stops.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn call_threads<'l>(_: EnvUnowned<'l>, _: JClass<'l>) -> jint {
    calls::THREADS as jint
}

/// Waits for a call to make at once: its id, name and arguments. Null once the session is over.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn next_call<'l>(env: EnvUnowned<'l>, _: JClass<'l>, session: jlong) -> Strings<'l> {
    export(env, |env| {
        let call = SESSIONS.get(session).and_then(|session| session.next_call());
        strings(env, call.map(|c| vec![c.id.to_string(), c.name().to_owned(), c.args_json()]))
    })
}

/// Ends a call. A null answer means that it may or may not have run.
#[jni_mangle("robot.a1.bridge.Native")]
pub fn reply<'l>(
    env: EnvUnowned<'l>,
    _: JClass<'l>,
    session: jlong,
    call_id: jlong,
    answer: JString<'l>,
) {
    export(env, |env| {
        let answer = nullable(env, &answer).unwrap_or_default();
        SESSIONS.with(session, |s| s.reply(call_id.cast_unsigned(), answer.as_deref()));
        Ok(())
    })
}

#[jni_mangle("robot.a1.bridge.Native")]
pub fn event<'l>(env: EnvUnowned<'l>, _: JClass<'l>, session: jlong, event: JString<'l>) {
    export(env, |env| {
        let event = event.try_to_string(env)?;
        SESSIONS.with(session, |session| session.connection.event(&event));
        Ok(())
    })
}

#[jni_mangle("robot.a1.bridge.Native")]
pub fn context<'l>(env: EnvUnowned<'l>, _: JClass<'l>, session: jlong, context: JString<'l>) {
    export(env, |env| {
        let context = context.try_to_string(env)?;
        SESSIONS.with(session, |session| session.connection.context(&context));
        Ok(())
    })
}

fn export<'l, T: Default>(
    env: EnvUnowned<'l>,
    body: impl FnOnce(&mut Env<'l>) -> Result<T, Error>,
) -> T {
    let (mut body, mut value) = (Some(body), T::default());
    guard(env, &mut |env| body.take().map_or(Ok(()), |body| body(env).map(|it| value = it)));
    value
}

/// Not generic, so that the library has it once.
fn guard<'l>(mut env: EnvUnowned<'l>, body: &mut dyn FnMut(&mut Env<'l>) -> Result<(), Error>) {
    env.with_env(|env| {
        logging::init();
        // Caught here, since the `jni` crate would pass the panic's text on, and that can quote data.
        let outcome = catch_unwind(AssertUnwindSafe(|| body(env))).unwrap_or(Err(Error::Panicked));
        match outcome {
            Err(error) if !env.exception_check() => {
                let message = JNIString::new(error.to_string());
                env.throw_new(jni_str!("java/lang/IllegalStateException"), message)
            }
            _ => Ok(()),
        }
    })
    .resolve::<ThrowRuntimeExAndDefault>()
}

fn nullable(env: &Env, text: &JString) -> Result<Option<String>, Error> {
    Ok((!text.is_null()).then(|| text.try_to_string(env)).transpose()?)
}

fn path(env: &Env, text: &JString) -> Result<PathBuf, Error> {
    Ok(text.try_to_string(env)?.into())
}

fn millis(ms: jint) -> Duration {
    Duration::from_millis(ms.try_into().unwrap_or(0))
}

fn json(value: impl serde::Serialize) -> Answer {
    Ok(serde_json::to_string(&value)?)
}

fn strings<'l>(env: &mut Env<'l>, fields: Option<Vec<String>>) -> Result<Strings<'l>, Error> {
    let Some(fields) = fields else { return Ok(Strings::default()) };
    let array = Strings::new(env, fields.len(), JString::default())?;
    for (index, field) in fields.iter().enumerate() {
        let field = JString::from_str(env, field)?;
        array.set_element(env, index, field)?;
    }
    Ok(array)
}
