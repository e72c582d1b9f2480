//! USB cameras, read through V4L2's mapped buffers.

mod layout;
mod mode;

use std::{
    io, mem,
    path::{Path, PathBuf},
};

use gstreamer::{self as gst, prelude::*};
use gstreamer_app::{AppLeakyType, AppSrc};
use layout::Layout;
use mode::{FRAMES_PER_SECOND, Mode};
use v4l::{
    Device, buffer, capability,
    io::traits::{CaptureStream, Stream},
    prelude::MmapStream,
    video::{Capture, capture::Parameters},
};

use super::Input;
use crate::{Fault, STALL_TIMEOUT, runtime};

/// Frames that may wait for a busy decoder.
const QUEUED_FRAMES: u64 = 2;

pub(super) fn input(path: PathBuf) -> Result<Input, Fault> {
    fed_by(move |source| capture(&path, source))
}

fn fed_by(feed: impl FnOnce(&AppSrc) -> Result<(), Fault> + Send + 'static) -> Result<Input, Fault> {
    let source = runtime::app_source()?;
    source.set_is_live(true);
    source.set_property("do-timestamp", true);
    source.set_max_bytes(0);
    source.set_property("max-buffers", QUEUED_FRAMES);
    source.set_property("leaky-type", AppLeakyType::Downstream);
    Ok(Input { element: source.clone().upcast::<gst::Element>(), feeder: Some(Box::new(move || feed(&source))) })
}

fn capture(path: &Path, source: &AppSrc) -> Result<(), Fault> {
    let (device, layout) = open(path)?;
    let mut stream = MmapStream::new(&device, buffer::Type::VideoCapture).map_err(diagnose)?;
    stream.set_timeout(STALL_TIMEOUT);
    source.set_caps(Some(layout.caps()));
    let ending = loop {
        let frame = match stream.next() {
            Ok((_, about)) if about.flags.contains(buffer::Flags::ERROR) => None,
            Ok((bytes, about)) => bytes.get(..about.bytesused as usize).and_then(|bytes| layout.copy(bytes)),
            Err(error) => break Err(diagnose(error)),
        };
        let stopped = match frame {
            Some(frame) => source.push_buffer(frame).is_err(),
            None => source.current_state() == gst::State::Null,
        };
        if stopped {
            break Ok(());
        }
    };
    // The stream's destructor stops it again, and panics on any error but that of an unplugged device.
    if stream.stop().is_err_and(|error| error.raw_os_error() != Some(libc::ENODEV)) {
        mem::forget(stream);
    }
    ending
}

fn open(path: &Path) -> Result<(Device, Layout), Fault> {
    let device = Device::with_path(path).map_err(diagnose)?;
    if !device.query_caps().map_err(diagnose)?.capabilities.contains(capability::Flags::VIDEO_CAPTURE) {
        return Err(Fault::NotCaptureDevice);
    }
    let Mode { encoding, width, height, .. } = mode::best(mode::offered(&device)).ok_or(Fault::DeviceFormat)?;
    // The driver answers with the nearest that it can do.
    let format = device.set_format(&v4l::Format::new(width, height, encoding.code())).map_err(diagnose)?;
    // Not every camera lets its rate be set, and any rate will do.
    device.set_params(&Parameters::with_fps(FRAMES_PER_SECOND)).ok();
    Ok((device, Layout::new(&format)?))
}

fn diagnose(error: io::Error) -> Fault {
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::ENODEV | libc::ENXIO) => Fault::Unplugged,
        Some(libc::EACCES | libc::EPERM) => Fault::DeviceDenied,
        Some(libc::EBUSY) => Fault::DeviceBusy,
        Some(libc::ENOTTY | libc::EISDIR) => Fault::NotCaptureDevice,
        Some(libc::ENOSPC) => Fault::UsbBandwidth,
        _ if error.kind() == io::ErrorKind::TimedOut => Fault::Stalled,
        _ => Fault::Device(error),
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread, time::Duration};

    use image::{GrayImage, Luma, codecs::jpeg::JpegEncoder};
    use watchpost_kernels::pixels::{Format, Size};

    use super::{mode::Encoding, *};
    use crate::video::{Frame, diagnose::camera_fault, pipeline::Pipeline};

    #[test]
    fn system_errors_name_their_remedy() {
        for (code, words, retryable) in [
            (libc::ENODEV, "plug", true),
            (libc::EACCES, "video group", false),
            (libc::EBUSY, "in use", true),
            (libc::ENOSPC, "bandwidth", true),
            (libc::EIO, "cable", true),
        ] {
            let error = diagnose(io::Error::from_raw_os_error(code)).at("camera");
            assert!(error.to_string().contains(words) && error.is_retryable() == retryable, "{error}");
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(matches!(open(file.path()), Err(Fault::NotCaptureDevice)));
    }

    /// Everything from the driver's buffer onwards, with rows padded by zeros as a driver may leave them.
    #[test]
    fn each_encoding_becomes_frames_and_the_feeder_ends_with_the_pipeline() {
        let mut jpeg = Vec::new();
        JpegEncoder::new(&mut jpeg).encode_image(&GrayImage::from_pixel(32, 16, Luma([90]))).unwrap();
        let rows = |length, count| [vec![90; length], vec![0; 80 - length]].concat().repeat(count);
        for (encoding, bytes, expected) in [
            (Encoding::Yuyv, rows(64, 16), Format::Yuyv),
            (Encoding::Nv12, rows(32, 24), Format::Nv12),
            (Encoding::Mjpeg, jpeg, Format::Grey),
        ] {
            let (alive, ended) = mpsc::channel::<()>();
            let feed = move |source: &AppSrc| {
                let _alive = alive;
                let layout = Layout::new(&v4l::Format { stride: 80, ..v4l::Format::new(32, 16, encoding.code()) })?;
                assert!(layout.copy(&bytes[1..]).is_none(), "a damaged frame is skipped");
                source.set_caps(Some(layout.caps()));
                while source.push_buffer(layout.copy(&bytes).unwrap()).is_ok() {
                    thread::sleep(Duration::from_millis(10));
                }
                Ok(())
            };
            let pipeline = Pipeline::assemble(true, camera_fault, |_, _| fed_by(feed)).unwrap();
            let frame =
                Frame::new(&mut Default::default(), &pipeline.pull(STALL_TIMEOUT).unwrap(), Duration::ZERO, 1).unwrap();
            let picture = frame.picture();
            assert_eq!((picture.format(), picture.size()), (expected, Size { width: 32, height: 16 }));
            assert!(picture.rows().flatten().all(|&sample| sample == 90), "{encoding:?}");
            drop(pipeline);
            assert_eq!(ended.recv_timeout(STALL_TIMEOUT), Err(mpsc::RecvTimeoutError::Disconnected));
        }
    }
}
