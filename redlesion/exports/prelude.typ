// Put before every template. typeset.py supplies `content`; its strings are shown as they are.
#let content = json(bytes(sys.inputs.content))
#let (ink, soft, line-colour, alert) = (rgb("#17202a"), rgb("#55606c"), rgb("#cfd5dc"), rgb("#a32116"))

// A letter takes the first of these that has it, or else any font. The last comes with Typst.
#let fonts = (
  "Noto Sans", "Liberation Sans", "Arial", "DejaVu Sans", "Noto Sans Arabic",
  "Noto Sans Devanagari", "Nirmala UI", "Kohinoor Devanagari", "Libertinus Serif",
)
#set text(font: fonts, size: 9.5pt, fill: ink, lang: "en", region: "gb")

#let leftwards(value) = value.match(regex("^[^\p{L}]*[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Thaana}\p{Nko}]")) != none

// What a user typed: in its own box so that it sets its own direction, and breakable if one word is long.
#let typed(value) = {
  show regex("[!-~]{30,}"): word => word.text.clusters().join(sym.zws)
  box(text(dir: if leftwards(value) { rtl } else { ltr }, value))
}
