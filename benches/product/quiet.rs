//! The CPU that a camera takes while nothing happens, beside that of decoding the same stream and dropping it.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use watchpost_capture::testing::RtspServer;

use crate::footage::Film;
use crate::process::{Process, watchpost};

const SETTLE: Duration = Duration::from_secs(10);
const SPAN: Duration = Duration::from_secs(30);

pub fn run() {
    for rate in [15, 30] {
        let film = Film { size: [1920, 1080], rate, kilobits: 4000, seconds: 45, entrances: &[], seed: 0 };
        let (server, _) = RtspServer::replay(&film.file(&format!("quiet-{rate}")));
        let mut alone = Command::new("gst-launch-1.0");
        let (url, rest) = (server.url(), "protocols=tcp ! rtph264depay ! h264parse ! avdec_h264 ! fakesink");
        alone.args(format!("rtspsrc location={url} {rest}").split(' '));
        let both = [watchpost(&["watch", &url], true), alone].map(|command| Process::start(command, Stdio::null()));
        sleep(SETTLE);
        let before = both.each_ref().map(Process::cpu_time);
        sleep(SPAN);
        let [ours, alone] = [0, 1].map(|index| 100.0 * (both[index].cpu_time() - before[index]).div_duration_f64(SPAN));
        println!(
            "1080p at {rate} a second: {ours:.2}% of a core, decoding alone {alone:.2}%, ratio {:.3}",
            ours / alone
        );
    }
}
