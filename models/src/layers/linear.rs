use candle_core::Tensor;
use watchpost_kernels::{self as kernels, Activation, BlockMatrix, Cpu, Input, Matrix};

use super::{Loader, op, values, wrong_size};
use crate::Result;
use crate::pack::{Blob, Encoding, Form};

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

    pub(super) fn kernel(&self) -> Result<kernels::Norm<'_>> {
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
        let weights = loader.stack(Form::Linear, modules, "weight", inputs)?;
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
        let Self { outputs, inputs, .. } = *self;
        let weights = match self.weights.encoding {
            Encoding::Blocks(coding) => {
                BlockMatrix::from_bytes(coding, self.weights.bytes(), outputs, inputs).map(kernels::Weights::Blocks)
            }
            _ => Matrix::from_bytes(self.weights.bytes(), outputs, inputs).map(kernels::Weights::Int8),
        };
        Ok(kernels::Linear {
            input: self.norm.as_ref().map(Norm::kernel).transpose()?.map_or(Input::Rows, Input::Normalized),
            weights: weights.ok_or_else(wrong_size)?,
            bias: self.bias.as_ref().map(|bias| values(bias, self.outputs)).transpose()?,
            activation: self.activation,
        })
    }

    fn show_observer(&self, cpu: &Cpu, input: &Tensor) -> Result<()> {
        let Some(observer) = &self.weights.observer else { return Ok(()) };
        let input = self.norm.as_ref().map_or_else(|| Ok(input.clone()), |norm| norm.forward(cpu, input))?;
        observer(&input.flatten_all()?.to_vec1()?)
    }

    pub fn forward(&self, cpu: &Cpu, input: &Tensor) -> Result<Tensor> {
        self.show_observer(cpu, input)?;
        let layer = self.kernel()?;
        Ok(op::map("linear", input, layer.width(), |input| cpu.linear(&layer, input))?)
    }

    /// Only these `columns` of each row of the output.
    pub fn forward_at(&self, cpu: &Cpu, input: &Tensor, columns: &[usize]) -> Result<Tensor> {
        self.show_observer(cpu, input)?;
        let layer = self.kernel()?;
        let values = op::map("linear", input, 1, |input| cpu.linear_at(&layer, input, columns))?;
        Ok(values.reshape((input.dim(0)?, columns.len()))?)
    }

    /// Adds the layer's output to `residual`, in place.
    pub fn add_to(&self, cpu: &Cpu, input: &Tensor, residual: &Tensor) -> Result<()> {
        self.show_observer(cpu, input)?;
        let layer = self.kernel()?;
        Ok(op::accumulate("linear", input, residual, |input, residual| cpu.linear_into(&layer, input, residual))?)
    }
}
