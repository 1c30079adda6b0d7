//! Bytes, handles and results as C sees them.

use std::borrow::Cow;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use berth_core::{CallError, Fault};
use berth_model::excerpt;

/// The most characters of one text that reach a pod's status or the log.
const MAX_TEXT: usize = 2000;

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Bytes {
    data: *const u8,
    len: usize,
}

impl Bytes {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), len: bytes.len() }
    }

    /// # Safety
    /// The bytes must stay readable and unchanged while `self` is borrowed.
    pub(crate) unsafe fn get(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the caller's promise, and a pointer to one byte or more is not null.
        unsafe { slice::from_raw_parts(self.data, self.len) }
    }
}

#[repr(C)]
pub(crate) struct Buffer {
    data: *mut u8,
    len: usize,
}

impl Buffer {
    const EMPTY: Self = Self { data: ptr::null_mut(), len: 0 };

    fn new(bytes: Vec<u8>) -> Self {
        match bytes.len() {
            0 => Self::EMPTY,
            len => Self { data: Box::into_raw(bytes.into_boxed_slice()).cast(), len },
        }
    }

    /// # Safety
    /// The buffer must be empty, or come from [`Self::new`] and not have been taken before.
    pub(crate) unsafe fn take(self) -> Vec<u8> {
        if self.len == 0 {
            return Vec::new();
        }
        // SAFETY: these are the parts of the box that `new` gave up.
        unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(self.data, self.len)) }.into_vec()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_buffer_copy(bytes: Bytes) -> Buffer {
    // SAFETY: the crate's contract.
    Buffer::new(unsafe { bytes.get() }.to_vec())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_buffer_free(buffer: Buffer) {
    // SAFETY: the crate's contract.
    drop(unsafe { buffer.take() });
}

/// In the order of `berth.h`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Status {
    Ok,
    Refused,
    Panic,
    Reported,
    Trap,
    Deadline,
    Memory,
    Nonsense,
}

/// `berth_result`.
#[repr(C)]
pub(crate) struct Answer {
    pub(crate) status: u32,
    value: u32,
    handle: *mut c_void,
    pub(crate) data: Buffer,
}

impl Answer {
    pub(crate) fn value(value: impl Into<u32>) -> Self {
        Self { status: Status::Ok as u32, value: value.into(), handle: ptr::null_mut(), data: Buffer::EMPTY }
    }

    pub(crate) fn data(data: impl Into<Vec<u8>>) -> Self {
        Self { data: Buffer::new(data.into()), ..Self::value(0_u32) }
    }

    /// Hands `owned` to the caller, who gives it back through [`free`].
    pub(crate) fn with_handle<T: Send + Sync>(self, owned: T) -> Self {
        Self { handle: Box::into_raw(Box::new(owned)).cast(), ..self }
    }
}

#[derive(Debug)]
pub(crate) struct Failure(Status, String);

impl Failure {
    pub(crate) fn refused(cause: impl ToString) -> Self {
        Self(Status::Refused, cause.to_string())
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        let status = match error.fault {
            Fault::Reported(_) => Status::Reported,
            Fault::Trap(_) => Status::Trap,
            Fault::Deadline(_) | Fault::Budget(_) => Status::Deadline,
            Fault::Memory(_) => Status::Memory,
            Fault::Nonsense(_) => Status::Nonsense,
        };
        Self(status, error.to_string())
    }
}

/// Runs the body of an exported function. A panic that reached C would abort the scheduler.
pub(crate) fn guarded(body: impl FnOnce() -> Result<Answer, Failure>) -> Answer {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(Failure(Status::Panic, format!("Berth's runtime panicked: {}", cause.unwrap_or("no message"))))
    });
    outcome.unwrap_or_else(|Failure(status, message)| Answer { status: status as u32, ..Answer::data(shown(&message)) })
}

/// Drops a handle's owner. After a panic there is nothing to do but leak the rest.
pub(crate) fn free<T>(owned: Option<Box<T>>) {
    catch_unwind(AssertUnwindSafe(|| drop(owned))).ok();
}

/// Text from a guest or the cluster, made fit for a pod's status and the log.
pub(crate) fn shown(text: &str) -> String {
    excerpt(text, MAX_TEXT)
}

/// Go's strings need not be UTF-8.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opened(answer: Answer) -> (u32, String) {
        // SAFETY: `guarded` made the buffer, and it is taken once.
        (answer.status, String::from_utf8(unsafe { answer.data.take() }).unwrap())
    }

    #[test]
    fn a_panic_becomes_an_answer() {
        let expected = (Status::Panic as u32, "Berth's runtime panicked: at 7".to_owned());
        assert_eq!(opened(guarded(|| panic!("at 7"))), expected);
        assert_eq!(opened(guarded(|| std::panic::panic_any(format!("at {}", 7)))), expected);
    }

    #[test]
    fn a_message_is_escaped_and_cut() {
        let (status, message) = opened(guarded(|| Err(Failure::refused(format!("\x1b{}", "a".repeat(9000))))));
        assert_eq!(status, Status::Refused as u32);
        assert_eq!(message, format!("\\u{{1b}}{}...", "a".repeat(MAX_TEXT - 1)));
    }
}
