// A letter's layout, after prelude.typ.

#set document(title: "Letters", date: none)
#set page(paper: "a4", margin: (x: 22mm, top: 16mm, bottom: 20mm))

// Each line of what a user typed, in its own direction. An empty line starts a paragraph.
#let lines(value, gap: 1.3em) = for paragraph in value.split(regex("\n\s*\n")) {
  block(width: 100%, spacing: gap, for line in paragraph.split("\n") {
    block(width: 100%, spacing: 0.65em, align(if leftwards(line) { right } else { left }, typed(line)))
  })
}

#let eyes(letter) = grid(
  columns: (1fr,) * letter.eyes.len(), column-gutter: 5mm, row-gutter: 7pt,
  ..letter.eyes.map(eye => text(weight: "bold", eye.name)),
  ..letter.eyes.zip(letter.pictures).map(((eye, svg)) => if svg == none {
    block(width: 100%, height: 66mm, stroke: line-colour, align(center + horizon, text(fill: soft)[No photograph to show]))
  } else {
    block(width: 100%, height: 66mm, fill: black, image(bytes(svg), width: 100%, height: 100%, fit: "contain", alt: eye.name))
  }),
  ..letter.eyes.map(eye => {
    text(weight: "bold", eye.grade)
    for line in eye.findings { block(above: 0.65em, text(8.5pt, fill: soft, typed(line))) }
  }),
)

#for letter in content.pages {
  let referral = "eyes" in letter
  page(footer: text(7.5pt, fill: soft, typed(letter.footer)), {
    set text(if referral { 9.5pt } else { 12pt })
    grid(
      columns: (0pt, 1fr, 8mm, 1fr), row-gutter: 6mm,
      block(height: 26mm), text(15pt, weight: "bold", typed(letter.clinic)), none,
      align(right, text(9.5pt, fill: soft, letter.contact.split("\n").map(typed).join(linebreak()))),
      none, lines(letter.to), none, align(right + bottom, typed(letter.date)),
    )
    v(if referral { 3mm } else { 14mm })
    if letter.replaces != "" { text(weight: "bold", lines(letter.replaces)) }
    if referral {
      text(13pt, weight: "bold", fill: if letter.urgent { alert } else { ink }, letter.heading)
      lines(letter.because, gap: 0.8em)
      block(width: 100%, inset: (y: 7pt), stroke: (y: line-colour), grid(
        columns: (1.2fr, 1fr, 1.3fr, 1.2fr), column-gutter: 10pt, row-gutter: 6pt,
        ..letter.details.map(((label, _)) => text(8pt, fill: soft, label)),
        ..letter.details.map(((_, value)) => lines(if value == "" { "—" } else { value })),
      ))
    }
    lines(letter.text)
    if referral {
      block(breakable: false, above: 7mm, eyes(letter))
      for note in letter.notes { lines(note) }
    }
  })
}
