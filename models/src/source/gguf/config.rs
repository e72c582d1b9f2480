//! The configs that transformers would have, from the settings of a GGUF pair.

use serde_json::{Value, json};

use super::Gguf;
use crate::Result;
use crate::families::Family;

impl Gguf {
    /// A setting of the decoder.
    pub(super) fn key(&self, name: &str) -> String {
        format!("{}.{name}", self.architecture())
    }

    pub(super) fn head_size(&self) -> Result<usize> {
        let (width, heads): (usize, usize) =
            (self.get(&self.key("embedding_length"))?, self.get(&self.key("attention.head_count"))?);
        Ok(self.optional(&self.key("attention.key_length"))?.unwrap_or(width / heads.max(1)))
    }

    pub(super) fn text_config(&self) -> Result<Value> {
        let size = |name| self.get::<usize>(&self.key(name));
        let head = self.head_size()?;
        if self.optional(&self.key("rope.dimension_count"))?.is_some_and(|turned: usize| turned != head) {
            return Err(self.fault("its positions turn only part of each head, which is not supported"));
        }
        let sections: Option<Vec<usize>> = self.optional(&self.key("rope.dimension_sections"))?;
        let scaling = self.optional(&self.key("rope.scaling.type"))?.filter(|kind: &&str| *kind != "none");
        Ok(json!({
            "hidden_size": size("embedding_length")?,
            "intermediate_size": size("feed_forward_length")?,
            "num_hidden_layers": size("block_count")?,
            "max_position_embeddings": size("context_length")?,
            "num_attention_heads": size("attention.head_count")?,
            "num_key_value_heads": self.optional::<usize>(&self.key("attention.head_count_kv"))?,
            "head_dim": head,
            "vocab_size": self.rows("token_embd.weight")?,
            "rms_norm_eps": self.get::<f32>(&self.key("attention.layer_norm_rms_epsilon"))?,
            "rope_parameters": {
                "rope_type": scaling,
                "rope_theta": self.optional::<f64>(&self.key("rope.freq_base"))?,
                "mrope_section": sections.as_ref().map(|sections| &sections[..sections.len().min(3)]),
            },
        }))
    }

    /// A projector's layers that feed the decoder's first ones.
    pub(super) fn deep_layers(&self) -> Result<Vec<usize>> {
        let marks: Vec<bool> = self.optional("clip.vision.is_deepstack_layers")?.unwrap_or_default();
        Ok((0..marks.len()).filter(|&layer| marks[layer]).collect())
    }

    /// A projector's part of the config, and the preprocessor's config.
    pub(super) fn vision_configs(&self, family: Family) -> Result<[Value; 2]> {
        let size = |name| self.get::<usize>(&format!("clip.vision.{name}"));
        let size_or = |name, usual| self.optional(&format!("clip.vision.{name}")).map(|size| size.unwrap_or(usual));
        let (width, patch, inner) =
            (size("embedding_length")?, size("patch_size")?, self.rows("v.blk.0.ffn_up.weight")?);
        let (layers, heads) = (size("block_count")?, size("attention.head_count")?);
        let [config, mut preprocessing] = match family {
            Family::SmolVlm => {
                let tile = size("image_size")?;
                let vision = json!({
                    "hidden_size": width, "patch_size": patch, "intermediate_size": inner, "image_size": tile,
                    "num_hidden_layers": layers, "num_attention_heads": heads,
                    "layer_norm_eps": self.get::<f32>("clip.vision.attention.layer_norm_epsilon")?,
                });
                // Older files do not say, and every release cuts four tiles along the longer side.
                let longest = size_or("preproc_image_size", tile.saturating_mul(4))?;
                [
                    json!({ "scale_factor": size("projector.scale_factor")?, "vision_config": vision }),
                    json!({ "size": { "longest_edge": longest }, "max_image_size": { "longest_edge": tile } }),
                ]
            }
            Family::Qwen3Vl => {
                let vision = json!({
                    "hidden_size": width, "patch_size": patch, "intermediate_size": inner, "depth": layers, "num_heads": heads,
                    "num_position_embeddings": self.rows("v.position_embd.weight")?, "temporal_patch_size": 2,
                    "spatial_merge_size": size("spatial_merge_size")?, "deepstack_visual_indexes": self.deep_layers()?,
                });
                // Files seldom say. These are the released models' limits.
                let (least, most) = (size_or("image_min_pixels", 1 << 16)?, size_or("image_max_pixels", 1 << 24)?);
                [
                    json!({ "vision_config": vision }),
                    json!({ "size": { "shortest_edge": least, "longest_edge": most } }),
                ]
            }
        };
        for name in ["image_mean", "image_std"] {
            preprocessing[name] = json!(self.get::<[f32; 3]>(&format!("clip.vision.{name}"))?);
        }
        Ok([config, preprocessing])
    }
}
