//! A pipeline that the user wrote. GStreamer's errors quote parts of it, so none of their words are passed on.

use gstreamer::{self as gst, ParseError, prelude::*};

use crate::{
    Fault,
    runtime::{element, failure},
};

const EXIT: &str = "watchpost-exit";

pub(super) fn bin(description: &str) -> Result<gst::Element, Fault> {
    element("identity")?;
    // An element of our own lets the description end with caps, or with an element whose pads come later.
    let description = format!("{description} ! identity name={EXIT}");
    let bin = gst::parse::bin_from_description_full(&description, false, None, gst::ParseFlags::FATAL_ERRORS)
        .map_err(|error| Fault::BadPipeline(explain(error.kind())))?;
    let exit = bin.downcast_ref::<gst::Bin>().and_then(|bin| bin.by_name(EXIT)?.static_pad("src"));
    let exit = exit.ok_or(Fault::BadPipeline(explain(None)))?;
    // A camera lends only a few buffers, and would stall while frames are held as evidence.
    exit.add_probe(gst::PadProbeType::BUFFER, |_, info| {
        if let Some(buffer) = info.buffer_mut()
            && let Ok(copy) = buffer.copy_deep()
        {
            *buffer = copy;
        }
        gst::PadProbeReturn::Ok
    });
    bin.add_pad(&gst::GhostPad::with_target(&exit).map_err(failure)?).map_err(failure)?;
    Ok(bin)
}

fn explain(error: Option<ParseError>) -> &'static str {
    match error {
        Some(ParseError::NoSuchElement) => "it names an element that is not installed",
        Some(ParseError::NoSuchProperty) => "it names a property that its element lacks",
        Some(ParseError::CouldNotSetProperty) => "it gives a property a value that does not fit",
        Some(ParseError::Link) => "two of its elements cannot be linked, or it ends with a sink",
        _ => "its syntax is wrong",
    }
}
