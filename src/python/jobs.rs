//! Runs jobs without the GIL, on all cores, and stops them on Ctrl-C.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::guarded;
use crate::error::{Error, Result, input_error};

/// How often a waiting caller looks for Ctrl-C.
const PATIENCE: Duration = Duration::from_millis(50);

const MOST_THREADS: usize = 1024;

/// The short jobs that are worth waking one more thread for.
const LEAST_SHARE: usize = 4;

/// A pool with the process that it was made in.
type OwnedPool = (u32, Arc<ThreadPool>);

/// The pool, and the threads that were asked for. A forked child has none of its
/// parent's threads, so rayon's global pool would hang there. It is only locked under the GIL, as a fork is made.
static POOL: Mutex<(Option<OwnedPool>, usize)> = Mutex::new((None, 0));

fn pool() -> Result<Arc<ThreadPool>> {
    let (known, threads) = &mut *POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = known.as_ref().filter(|(process, _)| *process == std::process::id()) {
        return Ok(pool.clone());
    }
    std::mem::forget(known.take());
    let pool = ThreadPoolBuilder::new().num_threads(*threads).build();
    let pool = pool.map_err(|error| Error::Run(format!("cannot start threads: {error}")))?;
    Ok(known.insert((std::process::id(), Arc::new(pool))).1.clone())
}

/// Sets the number of threads, or one for each core if it is None. No result depends on it.
#[pyfunction]
pub(super) fn set_threads(count: Option<i64>) -> PyResult<()> {
    if count.is_some_and(|count| !(1..=MOST_THREADS as i64).contains(&count)) {
        return Err(input_error!("the number of threads must be from 1 to {MOST_THREADS}, or None").into());
    }
    // One that a parent left is let go of here, so that only this process's own is dropped.
    pool()?;
    *POOL.lock().unwrap_or_else(PoisonError::into_inner) = (None, count.unwrap_or(0) as usize);
    Ok(())
}

/// Something that a job needs done under the GIL, on the caller's thread.
type Errand = Box<dyn FnOnce(Python) -> PyResult<()> + Send>;

/// What a job has of its caller.
#[derive(Clone)]
pub(super) struct Caller {
    pub stop: Arc<AtomicBool>,
    /// None says that the job is done.
    errands: Sender<Option<Errand>>,
}

impl Caller {
    /// Has the caller do something. None if it raised, which stops the job, and is raised again at its end.
    pub fn ask<R: Send + 'static>(&self, errand: impl FnOnce(Python) -> PyResult<R> + Send + 'static) -> Option<R> {
        let (reply, answer) = mpsc::channel();
        self.errands.send(Some(Box::new(move |py| errand(py).map(|result| drop(reply.send(result)))))).ok()?;
        answer.recv().ok()
    }
}

/// Runs a job on the pool, and waits for it. A job should end soon after its caller's flag is set.
pub(super) fn run<R: Send>(py: Python, job: impl FnOnce(&Caller) -> Result<R> + Send) -> PyResult<R> {
    let ((errands, inbox), pool) = (mpsc::channel(), pool()?);
    let (caller, mut result, mut raised) = (Caller { stop: Arc::default(), errands }, None, None);
    let (caller, slot, first) = (&caller, &mut result, &mut raised);
    py.detach(move || {
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| {
                *slot = Some(guarded(|| job(caller)));
                let _ = caller.errands.send(None);
            });
            loop {
                let errand: Errand = match inbox.recv_timeout(PATIENCE) {
                    Ok(Some(errand)) => errand,
                    Err(RecvTimeoutError::Timeout) => Box::new(|py| py.check_signals()),
                    Ok(None) | Err(RecvTimeoutError::Disconnected) => break,
                };
                if first.is_none() {
                    *first = Python::attach(errand).err();
                    caller.stop.store(first.is_some(), Ordering::Relaxed);
                }
            }
        });
    });
    match raised {
        Some(error) => Err(error),
        None => Ok(result.unwrap_or_else(|| Err(Error::Run("the job was lost".to_owned())))?),
    }
}

/// Does so many short jobs, which use no threads themselves. The caller takes its share, and so never waits for a thread to
/// wake before the work begins.
pub(super) fn share<R: Send>(py: Python, count: usize, job: impl Fn(usize) -> R + Sync) -> Result<Vec<R>> {
    let (pool, left, done) = (pool()?, Mutex::new(0..count), Mutex::new(Vec::with_capacity(count)));
    // The caller takes from the front and the pool from the back, so that a job mostly gets the thread that it had before.
    let work = |take: fn(&mut Range<usize>) -> Option<usize>| {
        let indices = std::iter::from_fn(|| take(&mut left.lock().unwrap_or_else(PoisonError::into_inner)));
        let own = Vec::from_iter(indices.map(|index| (index, job(index))));
        done.lock().unwrap_or_else(PoisonError::into_inner).extend(own);
    };
    py.detach(|| {
        pool.in_place_scope(|scope| {
            let threads = pool.current_num_threads().min(count.div_ceil(LEAST_SHARE));
            (1..threads).for_each(|_| scope.spawn(|_| work(Range::next_back)));
            work(Range::next);
        });
    });
    let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
    done.sort_unstable_by_key(|own| own.0);
    Ok(done.into_iter().map(|own| own.1).collect())
}
