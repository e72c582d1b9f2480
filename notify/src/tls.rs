//! Whom a TLS connection trusts.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::error::Fault;

pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider is a large C build")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Trusts the certificates in `ca_file`, or else the system's.
pub fn config(ca_file: Option<&Path>) -> Result<Arc<ClientConfig>, Fault> {
    let fault = |cause| Fault::new(format!("cannot set up TLS: {cause}"), "install the system's CA certificates");
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().map_err(fault)?;
    let builder = match ca_file {
        Some(path) => builder.with_root_certificates(roots(path)?),
        None => builder.with_platform_verifier().map_err(fault)?,
    };
    Ok(Arc::new(builder.with_no_client_auth()))
}

fn roots(path: &Path) -> Result<RootCertStore, Fault> {
    let fault = |cause: String| {
        let remedy = "set `ca_file` to the PEM certificate of the authority that signed the broker's";
        Fault::new(format!("cannot use {}: {cause}", path.display()), remedy)
    };
    let pem = std::fs::read(path).map_err(|cause| fault(cause.to_string()))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).map_while(Result::ok));
    if roots.is_empty() { Err(fault("it holds no certificate".into())) } else { Ok(roots) }
}

/// None if the cause is not in TLS.
pub fn fault(cause: &std::io::Error, remedy: &'static str) -> Option<Fault> {
    let cause = match cause.get_ref()?.downcast_ref()? {
        // Its own words would quote the host.
        rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. }) => {
            "its certificate is for another name".into()
        }
        cause => cause.to_string(),
    };
    Some(Fault::new(format!("TLS failed: {cause}"), remedy))
}
