//! Guests that misbehave get a clear error, and the next call works.

use std::sync::Arc;
use std::time::Duration;

use berth_core::{
    Action, Budget, CallError, Detail, Fault, Guest, Hook, Lookup, ObjectChange, PODS, Question, Unreadable,
};
use berth_model::Node;
use berth_runtime::{Limits, LoadError, Options, WasmGuest};

const LIMITS: Limits = Limits { deadline: Duration::from_millis(200), memory: 8 << 20 };
const FAULTS: [&str; 4] = ["trap", "spin", "hog", "nonsense"];

pub struct Empty;

impl Lookup for Empty {
    fn get(&self, _: &str, _: &str, _: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        Ok(None)
    }

    fn find(&self, _: &str, _: &str, _: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        Ok(Vec::new())
    }

    fn is_served(&self, _: &str) -> Result<bool, Unreadable> {
        Ok(true)
    }

    fn users_of_claim(&self, _: &str, _: &str) -> Result<Vec<berth_model::ClaimUser>, Unreadable> {
        Ok(Vec::new())
    }

    fn nodes_with_label(&self, _: &str, _: &str, _: usize) -> Result<Option<Vec<String>>, Unreadable> {
        Ok(None)
    }
}

fn load(name: &str) -> Result<WasmGuest, LoadError> {
    WasmGuest::load(&berth_testkit::guest(name).unwrap(), Options { limits: LIMITS, ..Options::default() })
}

/// Calls a hook with arguments on which a test guest fails, or with some on which it does not.
fn call(guest: &dyn Guest, hook: Hook, provoke: bool) -> Result<(), CallError> {
    let (text, action) = if provoke { ("{}", Action::Add) } else { ("", Action::Delete) };
    let (pod, mut node) = (text.as_bytes(), Node::default());
    node.metadata.name = text.into();
    let attempt = guest.pre_filter(b"", Detail::Findings, Arc::new(Empty))?;
    match hook {
        Hook::PreFilter => guest.pre_filter(pod, Detail::Findings, Arc::new(Empty)).map(drop),
        Hook::Filter => attempt.reasons(guest, &[&node]).map(drop),
        Hook::Score => attempt.scores(guest, &[&node]).map(drop),
        Hook::NodeHint => guest.node_hint(&attempt, action, None, Some(&node)).map(drop),
        Hook::ObjectHint => {
            let change = ObjectChange::new(PODS, Action::Update, "default", "app");
            guest.object_hint(&attempt, pod, &change, Arc::new(Empty)).map(drop)
        }
        Hook::Locate => guest.locate(Question::Volume(text), Arc::new(Empty)).map(drop),
        Hook::Configure => panic!("it is called on loading"),
    }
}

#[track_caller]
fn assert_names(error: &CallError, fault: &str, hook: Hook) {
    let found = match error.fault {
        Fault::Trap(_) => "trap",
        Fault::Deadline(_) => "spin",
        Fault::Budget(_) => "slow",
        Fault::Memory(_) => "hog",
        Fault::Nonsense(_) => "nonsense",
        Fault::Reported(_) => "a reported error",
    };
    assert_eq!(found, fault, "{error}");
    assert!(error.to_string().starts_with(&format!("the guest failed in {hook}: it")), "{error}");
}

#[test]
fn each_fault_in_each_hook_is_named_and_the_next_call_works() {
    for hook in [Hook::PreFilter, Hook::Filter, Hook::Score, Hook::NodeHint, Hook::ObjectHint, Hook::Locate] {
        for fault in FAULTS {
            let guest = load(&format!("{fault}-in-{hook}")).unwrap();
            for _ in 0..2 {
                assert_names(&call(&guest, hook, true).unwrap_err(), fault, hook);
                assert_eq!(call(&guest, hook, false), Ok(()), "after {fault} in {hook}");
            }
        }
    }
}

#[test]
fn a_fault_in_configure_stops_the_load() {
    for fault in FAULTS {
        let Err(LoadError::Call(error)) = load(&format!("{fault}-in-configure")) else { panic!("{fault} loaded") };
        assert_names(&error, fault, Hook::Configure);
    }
}

#[test]
fn one_threads_traps_do_not_touch_anothers_calls() {
    let guest = load("trap-in-filter").unwrap();
    std::thread::scope(|scope| {
        for provoke in [true, false, true, false] {
            let guest = &guest;
            scope
                .spawn(move || (0..200).for_each(|_| assert_eq!(call(guest, Hook::Filter, provoke).is_err(), provoke)));
        }
    });
}

#[test]
fn calls_that_each_meet_the_deadline_use_up_a_budget_but_waiting_does_not() {
    let guest = WasmGuest::load(&berth_testkit::guest("slow-in-filter").unwrap(), Options::default()).unwrap();
    let budget = Budget::new(Limits::default().deadline);
    let wait = || {
        std::thread::sleep(Limits::default().deadline);
        Ok(())
    };
    assert_eq!(budget.spend(Hook::PreFilter, wait), Ok(()));
    let mut answers = (0..1000).map(|_| budget.spend(Hook::Filter, || call(&guest, Hook::Filter, true)));
    assert_eq!(answers.next(), Some(Ok(())));
    assert_names(&answers.find_map(Result::err).unwrap(), "slow", Hook::Filter);
    budget.renew();
    assert_eq!(budget.spend(Hook::Filter, || call(&guest, Hook::Filter, true)), Ok(()));
}

#[test]
fn a_call_that_runs_past_its_deadline_stays_the_reason_that_a_budget_is_used_up() {
    let guest = load("spin-in-score").unwrap();
    let budget = Budget::new(LIMITS.deadline);
    for provoke in [true, false] {
        let error = budget.spend(Hook::Score, || call(&guest, Hook::Score, provoke)).unwrap_err();
        assert_names(&error, "spin", Hook::Score);
    }
}

#[test]
fn time_in_which_the_guest_does_not_run_is_not_held_against_it() {
    struct Stalled;

    impl Lookup for Stalled {
        fn get(&self, _: &str, _: &str, _: &str) -> Result<Option<Vec<u8>>, Unreadable> {
            std::thread::sleep(LIMITS.deadline);
            Ok(None)
        }

        fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
            Empty.find(resource, index, key)
        }

        fn is_served(&self, _: &str) -> Result<bool, Unreadable> {
            Ok(true)
        }

        fn users_of_claim(&self, _: &str, _: &str) -> Result<Vec<berth_model::ClaimUser>, Unreadable> {
            Ok(Vec::new())
        }

        fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
            Empty.nodes_with_label(key, value, limit)
        }
    }

    let cache_dir = Some(std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    let guest = WasmGuest::load(berth_builtin::EMBEDDED, Options { limits: LIMITS, cache_dir, ..Options::default() });
    // On a busy machine a call loses its core again and again. Here it does so once for each claim.
    let volumes = [1, 2, 3, 4, 5, 6].map(|n| format!(r#"{{"persistentVolumeClaim": {{"claimName": "c{n}"}}}}"#));
    let pod = format!(r#"{{"metadata": {{"name": "app"}}, "spec": {{"volumes": [{}]}}}}"#, volumes.join(","));
    assert_eq!(guest.unwrap().pre_filter(pod.as_bytes(), Detail::Findings, Arc::new(Stalled)).map(drop), Ok(()));
}
