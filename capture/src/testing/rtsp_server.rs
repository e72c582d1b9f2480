//! A real RTSP server on loopback that plays a file as a camera would.

use std::{
    path::Path,
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::Instant,
};

use gstreamer::{self as gst, glib};
use gstreamer_rtsp_server::{
    RTSP_PERM_MEDIA_FACTORY_ACCESS, RTSP_PERM_MEDIA_FACTORY_CONSTRUCT, RTSP_TOKEN_MEDIA_FACTORY_ROLE, RTSPAuth,
    RTSPFilterResult, RTSPMediaFactory, RTSPServer, RTSPToken,
    gst_rtsp::{RTSPAuthMethod, RTSPLowerTrans},
    prelude::*,
};

use super::{Codec, clip::repair_mpeg4_times};

#[derive(Clone, Copy, Debug, Default)]
pub struct RtspOptions<'a> {
    pub codec: Codec,
    /// The user and password to demand, by digest authentication.
    pub login: Option<(&'a str, &'a str)>,
    /// Zero picks a free port.
    pub port: u16,
}

/// An endless H.264 stream of 10 frames a second, for the ways in which cameras misbehave.
#[derive(Clone, Copy, Debug)]
pub struct Scene {
    /// The `videotestsrc` pattern for each client in turn. The last also serves all later clients.
    pub patterns: &'static [&'static str],
    pub frames_per_key_frame: u32,
    /// The frame near which the size changes from 320x240 to 480x272.
    pub grows_at: Option<usize>,
    /// Sees each RTP packet with its frame's index, may change it, and says whether to send it.
    pub tamper: fn(usize, &mut [u8]) -> bool,
    /// Offers only UDP instead of only TCP.
    pub udp: bool,
}

impl Default for Scene {
    fn default() -> Self {
        Self { patterns: &["ball"], frames_per_key_frame: 10, grows_at: None, tamper: |_, _| true, udp: false }
    }
}

/// Each client gets the file from its start, in real time, and then the stream ends. Dropping the server hangs up.
pub struct RtspServer {
    server: RTSPServer,
    listener: glib::Source,
    main_loop: glib::MainLoop,
    thread: Option<JoinHandle<()>>,
}

impl RtspServer {
    /// Serves H.264 on a free port, with no login.
    pub fn serve_file(path: impl AsRef<Path>) -> Self {
        Self::serve_file_with(path, RtspOptions::default())
    }

    pub fn serve_file_with(path: impl AsRef<Path>, options: RtspOptions) -> Self {
        crate::runtime::init().expect("GStreamer starts");
        Self::serve(transcoder(path.as_ref(), options.codec), options)
    }

    /// Serves a Matroska file of H.264 as it is, which takes little CPU. Also tells when each client's stream began.
    pub fn replay(path: &Path) -> (Self, mpsc::Receiver<Instant>) {
        crate::runtime::init().expect("GStreamer starts");
        let factory = player(path, "matroskademux ! h264parse ! rtph264pay config-interval=-1");
        let (began, beginnings) = mpsc::channel();
        factory.connect_media_configure(move |_, media| {
            let began = began.clone();
            media.connect_target_state(move |_, state| {
                if state == gst::ffi::GST_STATE_PLAYING {
                    began.send(Instant::now()).ok();
                }
            });
        });
        (Self::serve(factory, RtspOptions::default()), beginnings)
    }

    /// Serves on a free port, with no login.
    pub fn serve_scene(scene: Scene) -> Self {
        crate::runtime::init().expect("GStreamer starts");
        Self::serve(generator(scene), RtspOptions::default())
    }

    fn serve(factory: RTSPMediaFactory, options: RtspOptions) -> Self {
        let server = RTSPServer::new();
        server.set_address("127.0.0.1");
        server.set_service(&options.port.to_string());
        if let Some((user, password)) = options.login {
            demand_login(&server, &factory, user, password);
        }
        server.mount_points().expect("a server has mount points").add_factory("/stream", factory);

        let context = glib::MainContext::new();
        let listener = server.create_source(gstreamer_rtsp_server::gio::Cancellable::NONE).expect("the port is free");
        listener.attach(Some(&context));
        let main_loop = glib::MainLoop::new(Some(&context), false);
        let running = main_loop.clone();
        Self { server, listener, main_loop, thread: Some(thread::spawn(move || running.run())) }
    }

    pub fn port(&self) -> u16 {
        self.server.bound_port().try_into().expect("the server is bound")
    }

    /// The stream's address, without a login.
    pub fn url(&self) -> String {
        format!("rtsp://127.0.0.1:{}/stream", self.port())
    }
}

impl Drop for RtspServer {
    fn drop(&mut self) {
        self.listener.destroy();
        self.server.client_filter(Some(&mut |_, _| RTSPFilterResult::Remove));
        if let Some(sessions) = self.server.session_pool() {
            sessions.filter(Some(&mut |_, _| RTSPFilterResult::Remove));
        }
        // Asked from inside the loop, because a loop that has not yet begun to run would miss the request.
        let main_loop = self.main_loop.clone();
        let quit = glib::idle_source_new(None, glib::Priority::DEFAULT, move || {
            main_loop.quit();
            glib::ControlFlow::Break
        });
        quit.attach(Some(&self.main_loop.context()));
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

fn transcoder(path: &Path, codec: Codec) -> RTSPMediaFactory {
    // RTP's JPEG format counts in blocks of 8 pixels, and the other encoders need even sizes.
    const PICTURES: &str = "decodebin ! videoconvert ! videoscale \
                            ! video/x-raw,format=I420,width=[8,8192,8],height=[8,8192,8]";
    let payloader = match codec {
        Codec::H264 => "rtph264pay config-interval=-1",
        Codec::H265 => "rtph265pay config-interval=-1",
        Codec::Mjpeg => "rtpjpegpay",
        Codec::Mpeg4 => "rtpmp4vpay config-interval=-1",
    };
    player(path, &format!("{PICTURES} ! {} ! {payloader}", codec.encoder()))
}

/// `chain` leads from the file's bytes to RTP packets.
fn player(path: &Path, chain: &str) -> RTSPMediaFactory {
    let factory = RTSPMediaFactory::new();
    factory.set_launch(&format!("( filesrc name=file ! {chain} name=pay0 )"));
    factory.set_protocols(RTSPLowerTrans::TCP);
    let path = path.to_owned();
    factory.connect_media_configure(move |_, media| {
        repair_mpeg4_times(&media.element());
        if let Some(file) = media.element().downcast_ref::<gst::Bin>().and_then(|bin| bin.by_name("file")) {
            file.set_property("location", &path);
        }
    });
    factory
}

fn generator(scene: Scene) -> RTSPMediaFactory {
    let size = |width, height| {
        let caps = gstreamer_video::VideoCapsBuilder::new().format(gstreamer_video::VideoFormat::I420);
        caps.width(width).height(height).framerate(10.into()).build()
    };
    let factory = RTSPMediaFactory::new();
    factory.set_launch(&format!(
        "( videotestsrc name=scene is-live=true ! capsfilter name=size caps-change-mode=delayed \
         ! x264enc speed-preset=ultrafast tune=zerolatency key-int-max={} ! rtph264pay config-interval=-1 name=pay0 )",
        scene.frames_per_key_frame
    ));
    factory.set_protocols(if scene.udp { RTSPLowerTrans::UDP } else { RTSPLowerTrans::TCP });
    let clients = AtomicUsize::new(0);
    factory.connect_media_configure(move |_, media| {
        let bin = media.element().downcast::<gst::Bin>().expect("the launch line is a bin");
        let [source, filter, payloader] = ["scene", "size", "pay0"].map(|name| bin.by_name(name).expect("it is named"));
        let client = clients.fetch_add(1, Ordering::Relaxed);
        source.set_property_from_str("pattern", scene.patterns[client.min(scene.patterns.len() - 1)]);
        filter.set_property("caps", size(320, 240));
        let frames = AtomicUsize::new(0);
        let send = move |packet: &mut gst::Buffer| {
            let mut bytes = packet.make_mut().map_writable().expect("a packet can be mapped");
            // RTP's marker bit ends a frame.
            let frame = frames.fetch_add(usize::from(bytes[1] >> 7), Ordering::Relaxed);
            if scene.grows_at == Some(frame) {
                filter.set_property("caps", size(480, 272));
            }
            (scene.tamper)(frame, &mut bytes)
        };
        payloader.src_pads()[0].add_probe(
            gst::PadProbeType::BUFFER | gst::PadProbeType::BUFFER_LIST,
            move |_, info| {
                let sent = match &mut info.data {
                    Some(gst::PadProbeData::Buffer(packet)) => send(packet),
                    Some(gst::PadProbeData::BufferList(list)) => {
                        let kept = list.iter_owned().filter_map(|mut packet| send(&mut packet).then_some(packet));
                        *list = kept.collect();
                        !list.is_empty()
                    }
                    _ => true,
                };
                if sent { gst::PadProbeReturn::Ok } else { gst::PadProbeReturn::Drop }
            },
        );
    });
    factory
}

fn demand_login(server: &RTSPServer, factory: &RTSPMediaFactory, user: &str, password: &str) {
    const ROLE: &str = "viewer";
    let auth = RTSPAuth::new();
    auth.set_supported_methods(RTSPAuthMethod::Digest);
    auth.add_digest(user, password, &RTSPToken::builder().field(RTSP_TOKEN_MEDIA_FACTORY_ROLE, ROLE).build());
    server.set_auth(Some(&auth));
    let rights = gst::Structure::builder(ROLE)
        .field(RTSP_PERM_MEDIA_FACTORY_ACCESS, true)
        .field(RTSP_PERM_MEDIA_FACTORY_CONSTRUCT, true);
    factory.add_role_from_structure(&rights.build());
}
