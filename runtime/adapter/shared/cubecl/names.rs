//! How CubeCL names its version, kernels and keys.

use cubecl_environment::persistence::Namespace;
use cubecl_server::compiler::{KernelCacheKey, build_id_hash};
use frozen_kernels_bundle::Key;
use serde::Serialize;
use std::sync::LazyLock;

/// The macro names an entry point `<function>_<types>_<8 hex digits of the kernel's key>`.
pub fn without_hash(entry_point: &str) -> Option<&str> {
    let (name, hash) = entry_point.rsplit_once('_')?;
    (hash.len() == 8 && hash.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(name)
}

/// The function behind a kernel's type. The macro puts the type `Vadd<F>` in a module `vadd`.
pub fn function_name(type_name: &str) -> String {
    let path = type_name.split('<').next().unwrap_or(type_name);
    match path.rsplit("::").collect::<Vec<_>>()[..] {
        [name, module, ..] if module.replace('_', "").eq_ignore_ascii_case(name) => module.into(),
        _ => path.into(),
    }
}

/// The `<f32, Add>` of a kernel's type. Modules are left out, since moving a type changes no kernel.
pub fn type_arguments(type_name: &str) -> Option<String> {
    let arguments = &type_name[type_name.find('<')?..];
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    Some(arguments.split("::").map(|piece| piece.trim_end_matches(is_in_name)).collect())
}

/// The version that CubeCL writes into its namespaces.
pub fn version() -> String {
    Namespace::scoped("", "").as_str().trim_matches('/').to_owned()
}

/// The name of a kernel, with its element types.
pub fn kernel_name(entry_point: &str) -> String {
    without_hash(entry_point).unwrap_or(entry_point).to_owned()
}

pub fn cache_key(key: Key) -> KernelCacheKey {
    static BUILD: LazyLock<u128> = LazyLock::new(build_id_hash);
    KernelCacheKey { id: key.into(), build_id: *BUILD }
}

pub fn cbor(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("plain data always encodes into memory");
    bytes
}
