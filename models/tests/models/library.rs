use std::fs;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use tempfile::TempDir;
use watchpost_kernels::{Cpu, Isa};
use watchpost_models::{Detail, Error, Hub, Image, Library, Memory, Model, Pack, Progress, Question, Result, catalog};

use crate::engine::picture;
use crate::hub::{Behaviour, Server, entry};

struct Site {
    folder: TempDir,
    library: Library,
    server: Server,
}

impl Site {
    fn new(behaviour: Behaviour) -> Self {
        let folder = TempDir::new().unwrap();
        Self { library: Library::new(folder.path(), Memory(u64::MAX)), folder, server: Server::start(behaviour) }
    }

    fn pull(&self) -> Result<Pack> {
        self.library.pull(&entry(), &Hub::new(&self.server.url, None), &Cpu::from_env().unwrap(), &mut |_| ())
    }

    fn starts(&self) -> Vec<usize> {
        self.server.behaviour.lock().unwrap().starts.clone()
    }

    fn behave(&self, behaviour: Behaviour) {
        *self.server.behaviour.lock().unwrap() = behaviour;
    }
}

#[test]
fn every_instruction_set_writes_the_same_pack_and_gives_the_same_answer() {
    let image = image::RgbImage::from_fn(50, 31, |x, y| [(5 * x) as u8, (8 * y) as u8, (x * y) as u8].into());
    let run = |isa| {
        let site = Site::new(Behaviour::default());
        let pack =
            site.library.pull(&entry(), &Hub::new(&site.server.url, None), &Cpu::new(isa, 2), &mut |_| ()).unwrap();
        let model = Model::load(&pack, Cpu::new(isa, 2)).unwrap();
        let answers = model
            .weigh(&[Image::whole(picture(&image), Detail::High)], &["Yes", "No No"].map(Question::yes_no))
            .unwrap();
        (fs::read(pack.path()).unwrap(), answers.logprobs.concat())
    };
    let reference = run(Isa::REFERENCE);
    assert!(reference.1.iter().all(|margin| margin.is_normal()) && reference.1[0] != reference.1[2]);
    assert!(Isa::available().into_iter().all(|isa| run(isa) == reference));
}

#[test]
fn a_pull_reports_progress_leaves_only_the_pack_and_is_not_repeated() {
    let (site, mut steps) = (Site::new(Behaviour::default()), Vec::new());
    site.library
        .pull(&entry(), &Hub::new(&site.server.url, None), &Cpu::from_env().unwrap(), &mut |step| steps.push(step))
        .unwrap();
    let total = entry().download_bytes().unwrap();
    assert!(steps.contains(&Progress::Downloading { done: total, total }));
    assert!(matches!(steps.last(), Some(Progress::Quantizing { done, total }) if done == total));
    assert!(!site.folder.path().join("tiny.download").exists());
    site.pull().unwrap();
    assert_eq!(site.starts(), [0]);

    assert!(site.library.remove("tiny").unwrap() && !site.library.remove("tiny").unwrap());
    assert!(matches!(site.library.open(&entry()), Err(Error::NotInstalled { .. })));
}

#[test]
fn two_pulls_at_once_download_once() {
    let site = Site::new(Behaviour::default());
    std::thread::scope(|scope| [(); 2].map(|()| scope.spawn(|| site.pull().unwrap())).map(|pull| pull.join().unwrap()));
    assert_eq!(site.starts(), [0]);
}

#[test]
fn a_broken_connection_resumes() {
    let site = Site::new(Behaviour { cut_after: Some(9000), ..Behaviour::default() });
    site.pull().unwrap().verify().unwrap();
    assert_eq!(site.starts()[..3], [0, 9000, 18_000]);
}

#[test]
fn a_cut_off_download_is_never_used_and_the_next_pull_completes_it() {
    for (ignore_range, expected_start) in [(false, 5000), (true, 0)] {
        let site = Site::new(Behaviour { wall: Some(5000), ..Behaviour::default() });
        let message = site.pull().err().unwrap().to_string();
        assert!(message.contains("model.safetensors") && message.ends_with("again to resume"), "{message}");
        assert!(matches!(site.library.open(&entry()), Err(Error::NotInstalled { .. })));
        site.behave(Behaviour { ignore_range, ..Behaviour::default() });
        site.pull().unwrap();
        assert_eq!(site.starts(), [expected_start]);
    }
}

#[test]
fn a_file_with_the_wrong_hash_is_refused_and_a_spoiled_leftover_is_fetched_again() {
    let site = Site::new(Behaviour { corrupt: true, ..Behaviour::default() });
    let message = site.pull().err().unwrap().to_string();
    assert!(message.contains("model.safetensors") && message.contains("SHA-256"), "{message}");
    fs::write(site.folder.path().join("tiny.download/model.safetensors"), [0; 100]).unwrap();
    site.behave(Behaviour::default());
    site.pull().unwrap();
    assert_eq!(site.starts(), [100, 0]);
}

#[test]
fn the_token_is_sent_and_its_absence_explained() {
    let site = Site::new(Behaviour { token: Some("secret"), ..Behaviour::default() });
    assert!(site.pull().err().unwrap().to_string().contains("HF_TOKEN"));
    let hub = Hub::new(&site.server.url, Some("secret".into()));
    site.library.pull(&entry(), &hub, &Cpu::from_env().unwrap(), &mut |_| ()).unwrap();
}

#[test]
fn damage_is_never_used_and_a_pull_mends_it() {
    let (site, image) = (Site::new(Behaviour::default()), image::RgbImage::new(28, 28));
    let path = site.pull().unwrap().path().to_owned();
    let sound = fs::read(&path).unwrap();
    let margins = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        let model = Model::load(&site.library.open(&entry())?, Cpu::from_env().unwrap())?;
        Ok(model.weigh(&[Image::whole(picture(&image), Detail::Low)], &[Question::yes_no("Yes")])?.logprobs)
    };
    let expected = margins(&sound).unwrap();

    let places = prop_oneof![0..64usize, 0..sound.len()];
    let outcome = TestRunner::new(crate::seeded(128)).run(&(places, 0..8u8), |(place, bit)| {
        let mut bytes = sound.clone();
        bytes[place] ^= 1 << bit;
        match margins(&bytes) {
            // Only the zeros between entries may change unnoticed.
            Ok(found) => prop_assert!(sound[place] == 0 && found == expected),
            Err(error) => prop_assert!(matches!(&error, Error::Pack { path: named, .. } if *named == path), "{error}"),
        }
        let refused = matches!(margins(&sound[..place]), Err(Error::Pack { .. }));
        prop_assert!(refused);
        Ok(())
    });
    outcome.unwrap();

    let mut bytes = sound.clone();
    bytes[100] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert!(site.library.open(&entry()).unwrap().verify().is_err());
    assert_eq!(fs::read(site.pull().unwrap().path()).unwrap(), sound);
}

#[test]
fn a_pack_of_another_revision_is_not_the_catalogs_model() {
    let site = Site::new(Behaviour::default());
    site.pull().unwrap();
    let other = catalog::Entry { revision: Some("def".into()), ..entry() };
    assert!(site.library.open(&other).err().unwrap().to_string().contains("at revision abc"));
}

#[test]
fn the_catalog_answers_to_repository_names() {
    assert_eq!(catalog::find("HuggingFaceTB/SmolVLM2-500M-Video-Instruct").unwrap().name, catalog::DEFAULT);
    assert_eq!(catalog::find("smolvlm-256m-instruct").unwrap().name, "smolvlm-256m");
}

#[test]
fn an_unpinned_model_is_pinned_by_its_first_pull_and_must_pass_the_test_of_sight() {
    let (site, unpinned) =
        (Site::new(Behaviour::default()), catalog::Entry { revision: None, files: Vec::new(), ..entry() });
    let pull =
        || site.library.pull(&unpinned, &Hub::new(&site.server.url, None), &Cpu::from_env().unwrap(), &mut |_| ());
    assert!(matches!(pull(), Err(Error::Mismatch { .. })));
    let pins = fs::read_to_string(site.folder.path().join("tiny.pins")).unwrap();
    assert!(entry().files.iter().all(|file| pins.contains(file.sha256.as_ref().unwrap())), "{pins}");

    fs::remove_dir_all(site.folder.path().join("tiny.download")).unwrap();
    site.behave(Behaviour { corrupt: true, ..Behaviour::default() });
    assert!(pull().err().unwrap().to_string().contains("SHA-256"));
}

#[test]
fn a_model_that_cannot_fit_is_not_downloaded() {
    let (folder, hub) = (TempDir::new().unwrap(), Hub::new("no-hub", None));
    let refusal = |name, megabytes: u64| {
        let library = Library::new(folder.path(), Memory(megabytes * 1_000_000));
        library
            .pull(catalog::find(name).unwrap(), &hub, &Cpu::from_env().unwrap(), &mut |_| ())
            .err()
            .unwrap()
            .to_string()
    };
    let small = catalog::find("smolvlm2-500m-4bit").unwrap().memory_mb;
    assert!(
        refusal("qwen3-vl-4b", small)
            .ends_with(&format!("{small} MB is available; use `--model smolvlm2-500m-4bit`, which needs {small} MB"))
    );
    assert!(refusal(catalog::DEFAULT, 100).contains("even the smallest"));
}
