use tokenizers::models::bpe::BPE;
use tokenizers::normalizer::Range;
use tokenizers::{
    DecoderWrapper, Encoding, Model, NormalizedString, NormalizerWrapper, OffsetReferential, OffsetType, Offsets,
    PostProcessor, PostProcessorWrapper, PreTokenizedString, PreTokenizer, PreTokenizerWrapper, Token, TokenizerImpl,
};
use wasm_bindgen::prelude::*;

use crate::{refusal, utf8};

/// The regex engine silently stops splitting at a run of about a million white space characters.
const LONGEST_SPACE_RUN: usize = 1 << 19;

/// The format's limit on the vocabulary.
const ID_LIMIT: u32 = 1 << 20;

/// Naming the model's type skips two copies of the vocabulary while loading.
type Pipeline = TokenizerImpl<BPE, NormalizerWrapper, PreTokenizerWrapper, PostProcessorWrapper, DecoderWrapper>;

/// Runs the pipeline's stages itself, so truncation and padding never apply.
#[wasm_bindgen]
pub struct Tokenizer(Pipeline);

#[wasm_bindgen]
impl Tokenizer {
    #[wasm_bindgen(constructor)]
    pub fn new(json: &[u8]) -> Result<Tokenizer, String> {
        let mut pipeline: Pipeline = serde_json::from_slice(json)
            .map_err(|error| refusal("bad-model", format!("the tokenizer cannot be loaded: {error}")))?;
        check_unambiguous(&pipeline).map_err(|fault| refusal("bad-model", fault))?;
        if pipeline.get_model().dropout.is_some() {
            let mut model = pipeline.get_model().clone();
            model.dropout = None;
            pipeline.with_model(model);
        }
        Ok(Tokenizer(pipeline))
    }

    /// JSON: the decoder's settings, and each control token as [id, text].
    pub fn describe(&self) -> String {
        let added = self.0.get_added_vocabulary().get_added_tokens_decoder();
        let controls = added.iter().filter(|(_, token)| token.special);
        let controls: Vec<_> = controls.map(|(id, token)| (id, &token.content)).collect();
        serde_json::json!({ "decoder": self.0.get_decoder(), "controls": controls }).to_string()
    }

    /// The id's entry in the vocabulary; empty for a control token or an id with no token.
    pub fn entry(&self, id: u32) -> Vec<u8> {
        let entry = self.0.id_to_token(id).filter(|_| !self.is_control(id));
        entry.unwrap_or_default().into_bytes()
    }

    /// The ids that the post-processor puts before a text.
    pub fn opening(&self) -> Result<Vec<u32>, String> {
        let mut encoding = Encoding::from_tokens(vec![Token::new(u32::MAX, String::new(), (0, 0))], 0);
        if let Some(processor) = self.0.get_post_processor() {
            encoding = processor.process(encoding, None, true).map_err(failed)?;
        }
        let ids = encoding.get_ids().iter().copied();
        Ok(ids.take_while(|&id| id != u32::MAX).collect())
    }

    /// The id, start and end in bytes of each control token found, with the white space that it strips.
    #[wasm_bindgen(js_name = findControls)]
    pub fn find_controls(&mut self, text: &[u8]) -> Result<Vec<u32>, String> {
        let pieces = self.extract(utf8(text)?, true);
        let mut found = Vec::new();
        for (_, (start, end), tokens) in splits(&pieces) {
            let controls = tokens.iter().flatten().filter(|token| self.is_control(token.id));
            found.extend(controls.flat_map(|token| [token.id, start as u32, end as u32]));
        }
        Ok(found)
    }

    /// `continues` says that the text follows other text, which matters to a Metaspace that prepends only once.
    pub fn encode(&mut self, text: &[u8], controls: bool, continues: bool) -> Result<Vec<u32>, String> {
        let mut pieces = self.extract(utf8(text)?, controls);
        if continues {
            pieces.split(|_, piece| Ok(moved_off_start(&piece))).map_err(failed)?;
        }
        pieces.split(|_, piece| Ok(cut_space_runs(piece))).map_err(failed)?;
        if let Some(pre_tokenizer) = self.0.get_pre_tokenizer() {
            pre_tokenizer.pre_tokenize(&mut pieces).map_err(failed)?;
        }
        let mut ids = Vec::new();
        for (word, _, added) in splits(&pieces) {
            match added {
                Some(tokens) => ids.extend(tokens.iter().map(|token| token.id)),
                None => self.encode_word(word, &mut ids).map_err(failed)?,
            }
        }
        Ok(ids)
    }
}

impl Tokenizer {
    fn is_control(&self, id: u32) -> bool {
        let added = self.0.get_added_vocabulary().get_added_tokens_decoder();
        added.get(&id).is_some_and(|token| token.special)
    }

    /// Splits off the added tokens and normalizes the rest.
    fn extract(&mut self, text: &str, controls: bool) -> PreTokenizedString {
        self.0.set_encode_special_tokens(!controls);
        let added = self.0.get_added_vocabulary();
        added.extract_and_normalize(self.0.get_normalizer(), text)
    }

    /// Merges can reach a control token that is also in the vocabulary; it is then spelled out.
    fn encode_word(&self, word: &str, ids: &mut Vec<u32>) -> tokenizers::Result<()> {
        let model = self.0.get_model();
        for token in model.tokenize(word)? {
            if !self.is_control(token.id) || self.stands_for_unknown(&token, word) {
                ids.push(token.id);
            } else if token.value.chars().count() == 1 {
                return Err(format!("the control token {:?} has no plain spelling", token.value).into());
            } else {
                for character in token.value.chars() {
                    self.encode_word(&character.to_string(), ids)?;
                }
            }
        }
        Ok(())
    }

    fn stands_for_unknown(&self, token: &Token, word: &str) -> bool {
        let is_unknown = self.0.get_model().unk_token.as_ref() == Some(&token.value);
        is_unknown && word.get(token.offsets.0..token.offsets.1) != Some(&token.value)
    }
}

/// The library would settle either of these ties by the order of a randomly seeded hash map.
fn check_unambiguous(pipeline: &Pipeline) -> Result<(), String> {
    let model = pipeline.get_model();
    let size = model.get_vocab_size();
    if (0..ID_LIMIT).filter_map(|id| model.id_to_token(id)).take(size).count() < size {
        return Err(format!("the tokenizer's ids must be distinct and below {ID_LIMIT}"));
    }
    let added = pipeline.get_added_vocabulary().get_added_tokens_decoder();
    let normalized = added.iter().filter(|(_, token)| token.normalized);
    let mut texts: Vec<_> = normalized.filter_map(|(&id, _)| pipeline.id_to_token(id)).collect();
    texts.sort();
    match texts.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("two of the tokenizer's added tokens normalize to {:?}", pair[0])),
        None => Ok(()),
    }
}

fn splits(pieces: &PreTokenizedString) -> Vec<(&str, Offsets, &Option<Vec<Token>>)> {
    pieces.get_splits(OffsetReferential::Original, OffsetType::Byte)
}

/// The same piece at offset 1: the library knows the start of a text only by its offset.
fn moved_off_start(piece: &NormalizedString) -> Option<NormalizedString> {
    NormalizedString::from(format!(" {}", piece.get())).slice(Range::Normalized(1..))
}

fn cut_space_runs(piece: NormalizedString) -> Vec<NormalizedString> {
    let mut cuts = vec![0];
    let mut run = 0;
    for (offset, character) in piece.get().char_indices() {
        run = if character.is_whitespace() { run + 1 } else { 0 };
        if run > LONGEST_SPACE_RUN {
            cuts.push(offset);
            run = 1;
        }
    }
    if cuts.len() == 1 {
        return vec![piece];
    }
    cuts.push(piece.len());
    let slice = |ends: &[usize]| piece.slice(Range::Normalized(ends[0]..ends[1])).expect("a cut between characters");
    cuts.windows(2).map(slice).collect()
}

fn failed(error: tokenizers::Error) -> String {
    refusal("bad-model", format!("the tokenizer failed: {error}"))
}
