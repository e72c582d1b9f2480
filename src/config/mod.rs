//! The TOML file of cameras and settings.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::net::SocketAddr;
use std::num::NonZeroU8;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use watchpost_capture::Source;

use crate::motion::MotionSettings;
use crate::pipeline::Camera;
use crate::policy::Policy;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub data: Option<PathBuf>,
    pub threads: Option<NonZeroU8>,
    pub listen: Option<SocketAddr>,
    pub alerts: Policy,
    sensitivity: Option<Sensitivity>,
    cameras: BTreeMap<String, CameraSettings>,
    /// Relative paths start here.
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [cameras.porch], with a `source` in it")]
struct CameraSettings {
    source: String,
    sensitivity: Option<Sensitivity>,
}

impl std::fmt::Debug for CameraSettings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        // The source may hold a password.
        formatter.debug_struct("CameraSettings").field("sensitivity", &self.sensitivity).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f32")]
struct Sensitivity(f32);

impl TryFrom<f32> for Sensitivity {
    type Error = String;

    fn try_from(value: f32) -> Result<Self, String> {
        if (0.0..=1.0).contains(&value) { Ok(Self(value)) } else { Err(format!("{value} is not from 0 to 1")) }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let parse = || {
            let mut text = String::new();
            File::open(path)?.take(MAX_BYTES + 1).read_to_string(&mut text)?;
            ensure!(text.len() as u64 <= MAX_BYTES, "it is over the limit of 1 MiB");
            Self::parse(&text, path.parent().unwrap_or(path))
        };
        parse().with_context(|| format!("cannot use the config {}", path.display()))
    }

    fn parse(text: &str, folder: &Path) -> Result<Self> {
        let mut config: Self = toml::from_str(text).map_err(|error| {
            let line =
                1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count();
            // The parser's own report would quote the line, and a misplaced address is quoted in its message too.
            let words =
                error.message().split_whitespace().map(|word| if word.contains('@') { "(an address)" } else { word });
            anyhow!("line {line}: {}", words.collect::<Vec<_>>().join(" "))
        })?;
        config.folder = folder.into();
        config.data = config.data.map(|data| folder.join(data));
        if let Some(pack) = config.model.as_mut().filter(|model| model.ends_with(".pack")) {
            *pack = folder.join(&pack).to_string_lossy().into();
        }
        Ok(config)
    }

    fn motion(&self, own: Option<Sensitivity>) -> MotionSettings {
        own.or(self.sensitivity)
            .map_or_else(MotionSettings::default, |Sensitivity(sensitivity)| MotionSettings { sensitivity })
    }

    /// The cameras for `sources` from the command line, or the config's own if there are none.
    pub fn cameras(&self, sources: &[String]) -> Result<Vec<Camera>> {
        let mut cameras: Vec<Camera> = Vec::new();
        for source in sources {
            let source = Source::parse(source)?;
            let (base, taken) = (source.name(), |name: &String| cameras.iter().any(|camera| camera.name == *name));
            let mut names = std::iter::once(base.clone()).chain((2..).map(|number| format!("{base}-{number}")));
            let name = names.find(|name| !taken(name)).unwrap_or_default();
            cameras.push(Camera { name, source, motion: self.motion(None) });
        }
        for (name, settings) in self.cameras.iter().filter(|_| sources.is_empty()) {
            let source = match settings.source.trim() {
                address if address.contains("://") => Source::parse(address),
                path => Source::parse(&self.folder.join(path).to_string_lossy()),
            };
            let source = source.with_context(|| format!("camera {name:?}"))?;
            cameras.push(Camera { name: name.clone(), source, motion: self.motion(settings.sensitivity) });
        }
        ensure!(
            !cameras.is_empty(),
            "there is nothing to watch; name a video file or a camera, or list cameras in --config"
        );
        Ok(cameras)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "data = 'events'\nsensitivity = 0.25\n\n[alerts]\nkinds = ['person']\n\n\
        [cameras.porch]\nsource = 'rtsp://admin:s3cret@127.0.0.1/main'\nsensitivity = 1\n\n[cameras.yard]\nsource = 'yard.mp4'\n";

    fn summary(text: &str) -> String {
        let config = Config::parse(text, Path::new("/site")).unwrap();
        let cameras = config.cameras(&[]).unwrap();
        let cameras: Vec<_> =
            cameras.iter().map(|camera| (&camera.name, camera.source.is_live(), camera.motion.sensitivity)).collect();
        format!("{:?} {:?} {cameras:?}", config.data, config.alerts)
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let expected =
            r#"Some("/site/events") Policy { kinds: [Person] } [("porch", true, 1.0), ("yard", false, 0.25)]"#;
        assert_eq!(summary(SAMPLE), expected);
        assert_eq!(summary(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n").replace("person", "Person"))), expected);
    }

    #[test]
    fn a_mistake_is_named_with_its_line_and_without_a_password() {
        for (right, wrong, expected) in [
            ("sensitivity = 1", "sensitivty = 1", "line 9: unknown field `sensitivty`"),
            ("0.25", "25", "line 2: 25 is not from 0 to 1"),
            ("'person'", "'people'", "line 5: there is no kind \"people\""),
            ("/main'", "/main", "line 8: "),
            ("[cameras.porch]\nsource", "[cameras]\nporch", "line 8: invalid type"),
        ] {
            let message = Config::parse(&SAMPLE.replace(right, wrong), Path::new("")).unwrap_err().to_string();
            assert!(message.starts_with(expected) && !message.contains("s3cret"), "{message}");
        }
    }

    #[test]
    fn sources_with_one_name_are_told_apart() {
        let cameras = Config::default().cameras(&["a/door.mp4".into(), "b/door.mp4".into()]).unwrap();
        assert_eq!([&cameras[0].name, &cameras[1].name], ["door", "door-2"]);
    }
}
