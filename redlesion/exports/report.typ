// The report's layout, after prelude.typ.

#set document(title: "Diabetic retinopathy screening report", date: none)
#set page(paper: "a4", margin: (x: 16mm, top: 15mm, bottom: 14mm))
#set par(spacing: 1.05em)

#let entry(label, value, size: 10.5pt, weight: "regular") = stack(
  spacing: 7pt,
  text(8pt, fill: soft, label),
  text(size, weight: weight, if value == "" { "—" } else { typed(value) }),
)

#let photograph(svg, height, alt) = block(
  width: 100%, height: height, fill: black, radius: 2pt, clip: true,
  image(bytes(svg), width: 100%, height: 100%, fit: "contain", alt: alt),
)

#let photographs(eye, height) = if eye.pictures.len() == 0 {
  block(width: 100%, height: height, stroke: line-colour, radius: 2pt, align(
    center + horizon, text(fill: soft)[No photograph to show],
  ))
} else {
  let (main, ..others) = eye.pictures
  photograph(eye.clean, height, eye.name)
  block(above: 3pt, photograph(main, height, eye.name + " with lesions marked"))
  if others.len() > 0 {
    block(above: 3pt, grid(
      columns: (1fr,) * 4, gutter: 3pt,
      ..others.map(svg => photograph(svg, height / 3.2, eye.name + ", another photograph")),
    ))
  }
}

#let verdict(eye) = {
  par(text(11pt, weight: "bold", eye.grade))
  if eye.macula != "" { par(eye.macula) }
  for line in eye.findings { par(text(9pt, fill: soft, typed(line))) }
}

#let legend(report) = text(8pt, fill: soft, {
  for mark in content.legend {
    box(fill: ink, inset: 2pt, radius: 2pt, baseline: 2.5pt, polygon(
      stroke: 1pt + rgb(mark.colour), ..mark.corners.map(((x, y)) => (x * 7pt, y * 7pt)),
    ))
    [ #mark.label#h(1.1em)]
  }
  [dashed: optic disc and macula]
  if report.flagged [#h(1.1em)white circle: look here]
})

#let body(report) = {
  let signed = report.readers.len() > 0
  grid(
    columns: (1fr, auto), align: horizon,
    text(16pt, weight: "bold")[Diabetic retinopathy screening],
    box(inset: (x: 8pt, y: 6pt), radius: 2pt, stroke: if signed { soft } else { 1.2pt + alert }, text(
      weight: "bold", fill: if signed { soft } else { alert }, if report.amended [Amended report] else if signed [Signed report] else [Preliminary],
    )),
  )
  line(length: 100%, stroke: line-colour)
  grid(
    columns: (2.3fr, 1.2fr, 1.3fr, 1.3fr), column-gutter: 10pt,
    entry("Patient", report.name, weight: "bold"), entry("Patient id", report.code),
    entry("Date of birth", report.birth), entry("Photographed", report.date),
  )
  if report.clinical_context.len() > 0 {
    let fields = report.clinical_context.map(((label, value)) => [#text(fill: soft, typed(label + ":")) #typed(value)])
    block(above: 11pt, text(9pt, fields.join([ #h(1em)])))
  }
  let tone = if report.alert { alert } else { soft }
  block(above: 15pt, below: 15pt, width: 100%, inset: 11pt, fill: tone.lighten(92%), stroke: (left: 3pt + tone), grid(
    columns: (1fr, auto), column-gutter: 18pt,
    { par(text(13pt, weight: "bold", fill: if report.alert { alert } else { ink }, report.advice)); par(report.reasons) },
    entry(report.due_label, report.due, size: 11pt),
  ))
  grid(
    columns: (1fr,) * report.eyes.len(), column-gutter: 5mm, row-gutter: 9pt,
    ..report.eyes.map(eye => text(11pt, weight: "bold", eye.name)),
    ..report.eyes.map(eye => photographs(eye, if report.eyes.len() > 2 { 54mm } else { 66mm })),
    ..report.eyes.map(verdict),
  )
  block(above: 14pt, legend(report))
  line(length: 100%, stroke: line-colour)
  if report.note != "" { block(below: 14pt, entry("Notes", report.note, size: 9.5pt)) }
  if signed {
    grid(
      columns: (1fr, auto), column-gutter: 10pt,
      entry("Signed by", report.readers.join("; ")), entry("Signed on", report.signed),
    )
  } else {
    text(fill: alert)[This report is preliminary: it has no final signature from a clinician.]
  }
}

// A body that is too long is set wider and scaled down, so that nothing is cut and the page stays one.
#for report in content.pages {
  page(footer-descent: 0pt, margin: (bottom: 24mm), footer: text(7.5pt, fill: soft, content.notice + "\n" + report.source), layout(room => {
    let at(factor) = block(width: room.width / factor, breakable: false, body(report))
    let factor = 1.0
    while measure(at(factor)).height * factor > room.height - 6pt { factor *= 0.93 }
    place(scale(factor * 100%, origin: top + left, reflow: true, at(factor)))
  }))
}
