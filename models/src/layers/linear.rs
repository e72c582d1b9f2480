use std::sync::PoisonError;

use candle_core::Tensor;
use watchpost_kernels::{self as kernels, Activation, Cpu, Input, Matrix};

use super::{Loader, op, values, wrong_size};
use crate::Result;
use crate::pack::{Blob, Form};

pub struct Norm {
    gain: Blob,
    bias: Option<Blob>,
    width: usize,
    epsilon: f32,
}

impl Norm {
    pub fn rms(loader: &mut Loader, name: &str, width: usize, epsilon: f32) -> Result<Self> {
        Ok(Self { gain: loader.stack(Form::Floats, &[(name, width)], "weight", 1)?, bias: None, width, epsilon })
    }

    pub fn layer(loader: &mut Loader, name: &str, width: usize, epsilon: f32) -> Result<Self> {
        let bias = Some(loader.stack(Form::Floats, &[(name, width)], "bias", 1)?);
        Ok(Self { bias, ..Self::rms(loader, name, width, epsilon)? })
    }

    fn kernel(&self) -> Result<kernels::Norm<'_>> {
        let bias = self.bias.as_ref().map(|bias| values(bias, self.width)).transpose()?;
        Ok(kernels::Norm { gain: values(&self.gain, self.width)?, bias, epsilon: self.epsilon })
    }

    pub fn forward(&self, cpu: &Cpu, input: &Tensor) -> Result<Tensor> {
        let norm = self.kernel()?;
        Ok(op::map("norm", input, self.width, |input| cpu.norm(&norm, input))?)
    }
}

/// A linear layer with whatever comes just before and after it.
pub struct Linear {
    norm: Option<Norm>,
    weights: Blob,
    bias: Option<Blob>,
    activation: Activation,
    outputs: usize,
    inputs: usize,
}

impl Linear {
    pub(super) fn of(weights: Blob, bias: Option<Blob>, outputs: usize, inputs: usize) -> Self {
        Self { norm: None, weights, bias, activation: Activation::None, outputs, inputs }
    }

    /// One layer that gives the outputs of all the `modules`, side by side.
    pub fn new(loader: &mut Loader, modules: &[(&str, usize)], inputs: usize) -> Result<Self> {
        let weights = loader.stack(Form::Int8, modules, "weight", inputs)?;
        Ok(Self::of(weights, None, modules.iter().map(|(_, outputs)| outputs).sum(), inputs))
    }

    pub fn biased(loader: &mut Loader, modules: &[(&str, usize)], inputs: usize) -> Result<Self> {
        let bias = Some(loader.stack(Form::Floats, modules, "bias", 1)?);
        Ok(Self { bias, ..Self::new(loader, modules, inputs)? })
    }

    /// SiLU of `gate`, times `up`.
    pub fn swiglu(loader: &mut Loader, gate: &str, up: &str, width: usize, inputs: usize) -> Result<Self> {
        let weights = loader.stack(Form::Gated, &[(gate, width), (up, width)], "weight", inputs)?;
        let (activation, outputs) = (Activation::SwiGlu { width }, Matrix::interleaved_outputs(width));
        Ok(Self { activation, ..Self::of(weights, None, outputs, inputs) })
    }

    pub fn after(self, norm: Norm) -> Self {
        Self { norm: Some(norm), ..self }
    }

    pub fn then_gelu(self) -> Self {
        Self { activation: Activation::Gelu, ..self }
    }

    pub fn then_relu(self) -> Self {
        Self { activation: Activation::Relu, ..self }
    }

    pub(super) fn kernel(&self) -> Result<kernels::Linear<'_>> {
        Ok(kernels::Linear {
            input: self.norm.as_ref().map(Norm::kernel).transpose()?.map_or(Input::Rows, Input::Normalized),
            weights: Matrix::from_bytes(self.weights.bytes(), self.outputs, self.inputs).ok_or_else(wrong_size)?,
            bias: self.bias.as_ref().map(|bias| values(bias, self.outputs)).transpose()?,
            activation: self.activation,
        })
    }

    fn note_peaks(&self, cpu: &Cpu, input: &Tensor) -> Result<()> {
        let Some(peaks) = &self.weights.peaks else { return Ok(()) };
        let input = self.norm.as_ref().map_or_else(|| Ok(input.clone()), |norm| norm.forward(cpu, input))?;
        let mut peaks = peaks.lock().unwrap_or_else(PoisonError::into_inner);
        for row in input.to_vec2::<f32>()? {
            peaks.iter_mut().zip(row).for_each(|(peak, value)| *peak = peak.max(value.abs()));
        }
        Ok(())
    }

    pub fn forward(&self, cpu: &Cpu, input: &Tensor) -> Result<Tensor> {
        self.note_peaks(cpu, input)?;
        let layer = self.kernel()?;
        Ok(op::map("linear", input, layer.width(), |input| cpu.linear(&layer, input))?)
    }

    /// Adds the layer's output to `residual`, in place.
    pub fn add_to(&self, cpu: &Cpu, input: &Tensor, residual: &Tensor) -> Result<()> {
        self.note_peaks(cpu, input)?;
        let layer = self.kernel()?;
        Ok(op::accumulate("linear", input, residual, |input, residual| cpu.linear_into(&layer, input, residual))?)
    }
}
