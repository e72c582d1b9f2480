//! A pair of GGUF files: a decoder with its tokenizer, and a projector.

mod config;
mod header;
mod names;
mod tokenizer;

use std::fs::File;
use std::path::{Path, PathBuf};

use header::Header;
use serde::Deserialize;
use serde_json::json;

use super::{Order, Source, Stored, open_file};
use crate::families::Family;
use crate::{Error, Result};

/// Each family, its decoder's architecture and its projector's type.
const FAMILIES: [(Family, &str, &str); 2] =
    [(Family::SmolVlm, "llama", "idefics3"), (Family::Qwen3Vl, "qwen3vl", "qwen3vl_merger")];
const SUPPORTED: &str = "watchpost runs SmolVLM, SmolVLM2 and Qwen3-VL";
const PATCHES: &str = "v.patch_embd.weight";

struct Gguf {
    path: PathBuf,
    file: File,
    header: Header,
}

impl Gguf {
    fn open(path: &Path) -> Result<Self> {
        let (file, length) = open_file(path)?;
        let header = Header::read(&file, length).map_err(|cause| Error::unusable(path, cause))?;
        let gguf = Self { path: path.into(), file, header };
        if gguf.optional("split.count")?.is_some_and(|parts: u64| parts > 1) {
            return Err(gguf.fault("it is one part of several; join them with `llama-gguf-split --merge`"));
        }
        if !gguf.is_projector() && gguf.header.tensors.keys().any(|name| name.starts_with("v.")) {
            return Err(
                gguf.fault("it holds its projector too, as Ollama's own builds do; use the model's pair of GGUF files")
            );
        }
        Ok(gguf)
    }

    fn fault(&self, cause: impl ToString) -> Error {
        Error::unusable(&self.path, cause)
    }

    fn optional<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        let value = self.header.settings.get(key).map(T::deserialize).transpose();
        value.map_err(|_| self.fault(format!("it is damaged: its {key} is of the wrong kind")))
    }

    fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.fault(format!("it has no {key}")))
    }

    fn architecture(&self) -> &str {
        self.get("general.architecture").unwrap_or("unnamed")
    }

    fn is_projector(&self) -> bool {
        self.architecture() == "clip"
    }

    fn rows(&self, tensor: &str) -> Result<usize> {
        let rows = self.header.tensors.get(tensor).and_then(|tensor| tensor.dimensions.last());
        rows.copied().ok_or_else(|| self.fault(format!("it has no tensor {tensor}")))
    }

    fn decoder_family(&self) -> Result<Family> {
        let known = FAMILIES.iter().find(|known| known.1 == self.architecture());
        known
            .map(|known| known.0)
            .ok_or_else(|| self.fault(format!("its architecture is {:.40}; {SUPPORTED}", self.architecture())))
    }

    fn projector_family(&self) -> Result<Family> {
        let kind: &str = self.get("clip.projector_type")?;
        let known = FAMILIES.iter().find(|known| known.2 == kind);
        known
            .map(|known| known.0)
            .ok_or_else(|| self.fault(format!("it is a projector of type {kind:.40}; {SUPPORTED}")))
    }

    /// Early converters gave the two layers of the encoder's MLP each other's names.
    fn mend_swapped_names(&mut self) {
        let (width, rows) = (self.get::<usize>("clip.vision.embedding_length").ok(), |name| self.rows(name).ok());
        if rows("v.blk.0.ffn_up.weight") == width && rows("v.blk.0.ffn_down.weight") != width {
            let swapped = |name: String| match name.contains("ffn_up") {
                true => name.replace("ffn_up", "ffn_down"),
                false => name.replace("ffn_down", "ffn_up"),
            };
            let tensors = std::mem::take(&mut self.header.tensors).into_iter();
            self.header.tensors = tensors.map(|(name, tensor)| (swapped(name), tensor)).collect();
        }
    }

    /// Takes out the second frame of the patch embedding, if it is the first one's twin.
    fn take_second_frame(&mut self) -> Option<Order> {
        let second_name = format!("{PATCHES}.1");
        let (first, second) = (self.header.tensors.get(PATCHES)?, self.header.tensors.get(&second_name)?);
        let &[width, height, _, _] = &first.dimensions[..] else { return None };
        let twin = (first.storage, &first.dimensions) == (second.storage, &second.dimensions);
        let order = twin.then_some(Order::SplitFrames { pixels: width * height, second: second.offset })?;
        self.header.tensors.remove(&second_name).map(|_| order)
    }
}

/// What is wrong with giving this file and no projector.
pub(super) fn lone_file(path: &Path) -> Error {
    match Gguf::open(path) {
        Ok(gguf) if gguf.is_projector() => {
            gguf.fault("it is a projector; give it to --mmproj, and its model to --model")
        }
        Ok(gguf) => gguf
            .decoder_family()
            .err()
            .unwrap_or_else(|| gguf.fault("it cannot see without its projector; name that with --mmproj")),
        Err(_) if path.extension().is_some_and(|ending| ending == "safetensors") => {
            Error::unusable(path, "it is only the weights; give the folder that it is in")
        }
        Err(error) => error,
    }
}

impl Source {
    pub(super) fn add_gguf(&mut self, model: &Path, projector: &Path) -> Result<()> {
        let (model, mut projector) = (Gguf::open(model)?, Gguf::open(projector)?);
        let family = self.family_of(&model, &projector)?;
        projector.mend_swapped_names();
        let ([mut config, preprocessing], deep) = (projector.vision_configs(family)?, projector.deep_layers()?);
        (config["model_type"], config["text_config"]) = (json!(family), model.text_config()?);
        let documents = [("config.json", config), ("preprocessor_config.json", preprocessing)];
        for (name, mut document) in documents.into_iter().chain(model.tokenizer_documents()?) {
            // Its hash must not depend on the order in which it was built.
            document.sort_all_objects();
            self.documents.insert(name, document.to_string().into());
        }

        let (head, frames) = (model.head_size()?, projector.take_second_frame());
        let turned = |name: &str| {
            family == Family::SmolVlm && [".attn_q.weight", ".attn_k.weight"].iter().any(|end| name.ends_with(end))
        };
        self.add_tensors(model, |name| {
            Some((names::in_decoder(family, name)?, if turned(name) { Order::Paired { head } } else { Order::Same }))
        })?;
        self.add_tensors(projector, |name| {
            Some((names::in_projector(family, &deep, name)?, frames.filter(|_| name == PATCHES).unwrap_or(Order::Same)))
        })?;
        self.tie_embeddings();
        Ok(())
    }

    /// Fails unless the two are a model and a projector whose shapes fit.
    fn family_of(&self, model: &Gguf, projector: &Gguf) -> Result<Family> {
        match (model.is_projector(), projector.is_projector()) {
            (true, false) => {
                let other = projector.path.display();
                return Err(
                    model.fault(format!("it is the projector, and {other} is the model; swap --model and --mmproj"))
                );
            }
            (true, true) => return Err(model.fault("it is a projector; give its model to --model")),
            (false, false) => return Err(projector.fault("it is a model; give its projector to --mmproj")),
            (false, true) => {}
        }
        let (family, other) = (model.decoder_family()?, projector.projector_family()?);
        if family != other {
            return Err(self
                .files
                .mismatch(format!("the model is a {family:?}, and the projector is for a {other:?}")));
        }
        let taken = (
            model.get::<usize>(&model.key("embedding_length"))?,
            model.optional(&model.key("n_deepstack_layers"))?.unwrap_or(0),
        );
        let given = (projector.get::<usize>("clip.vision.projection_dim")?, projector.deep_layers()?.len());
        if taken != given {
            let [taken, given] = [taken, given].map(|(width, deep)| format!("{}x{width}", deep.saturating_add(1)));
            return Err(self
                .files
                .mismatch(format!("the model takes {taken} values for a token, and the projector gives {given}")));
        }
        Ok(family)
    }

    fn add_tensors(&mut self, gguf: Gguf, translate: impl Fn(&str) -> Option<(String, Order)>) -> Result<()> {
        for (name, tensor) in &gguf.header.tensors {
            let unknown =
                || gguf.fault(format!("its tensor {name:.80} belongs to no model that is supported; {SUPPORTED}"));
            let ((name, order), (&rows, others)) =
                translate(name).zip(tensor.dimensions.split_last()).ok_or_else(unknown)?;
            let columns =
                others.iter().product::<usize>() * if matches!(order, Order::SplitFrames { .. }) { 2 } else { 1 };
            self.tensors.insert(
                name,
                Stored {
                    file: self.opened.len(),
                    offset: tensor.offset,
                    storage: tensor.storage,
                    rows,
                    columns,
                    order,
                },
            );
        }
        self.opened.push((gguf.path, gguf.file));
        Ok(())
    }
}
