//! A quiet camera must cost no allocation, from the decoder's frames to the agenda's scans.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use watchpost::analyzer::{Cores, Questions, Worker};
use watchpost::looks::Tools;
use watchpost::pipeline::{Camera, Pipeline, Watcher};
use watchpost_capture::{Source, Video};
use watchpost_kernels::Cpu;
use watchpost_models::{Library, Model, catalog};

use crate::Site;
use crate::stage::Stage;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator, and the counter neither allocates nor panics.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the system allocator's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_quiet_camera_allocates_nothing() {
    let site = Site::new();
    site.film(30, |time| Stage::yard().dimmed(1.0 - time / 500.0));
    let pack = Library::from_env().unwrap().open(catalog::find(catalog::DEFAULT).unwrap()).unwrap();
    let model = Model::load(&pack, Cpu::from_env().unwrap()).unwrap();
    let tools = Tools { detector: None, questions: Questions::default(), calibration: Default::default() };
    let pipeline = Pipeline::new(
        Cores::WithModel(Worker::start(model).unwrap()),
        tools,
        Default::default(),
        Default::default(),
        Default::default(),
    );
    let source = Source::parse(site.path("clip.avi").to_str().unwrap()).unwrap();
    let mut video = Video::open(&source, Default::default()).unwrap();
    let camera = Camera { source, main: None, view: Default::default() };
    let mut watcher = Watcher::new(&pipeline, &camera, Duration::ZERO, &|record| panic!("{record:?}"));

    let mut allocations_in = |frames| {
        let before = ALLOCATIONS.get();
        (0..frames).for_each(|_| watcher.observe(video.next_frame().unwrap().unwrap()).unwrap());
        ALLOCATIONS.get() - before
    };
    assert!(allocations_in(40) > 0, "the first survey is counted");
    assert_eq!(allocations_in(100), 0);
}
