//! The tokenizer and the template engine, compiled with their own Unicode tables so that no host can change a result.
//! Text crosses the boundary as UTF-8 bytes, because the generated glue drops a leading U+FEFF from a string.

mod python;
mod template;
mod tokenizer;

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// Hears a panic's message just before the trap, which carries none.
    pub type PanicListener;

    #[wasm_bindgen(method)]
    fn panicked(this: &PanicListener, message: &str);
}

thread_local! {
    static LISTENER: std::cell::OnceCell<PanicListener> = const { std::cell::OnceCell::new() };
}

#[wasm_bindgen(js_name = listenForPanics)]
pub fn listen_for_panics(listener: PanicListener) {
    LISTENER.with(|cell| drop(cell.set(listener)));
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        LISTENER.with(|cell| cell.get().map(|listener| listener.panicked(message)));
    }));
}

/// Makes the next call start on a fresh instance, with an empty memory.
#[wasm_bindgen]
pub fn restart() {
    wasm_bindgen::handler::schedule_reinit();
}

/// An expected failure. It is thrown as the string "code message", with a code from `src/contract/errors.ts`.
fn refusal(code: &str, message: impl std::fmt::Display) -> String {
    format!("{code} {message}")
}

fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|error| refusal("bad-input", error))
}
