/** Draws what is between the lips: the teeth, the tongue and the dark behind them. */

import type { Features, Opening } from "./landmarks";
import { Layer, spaced, type Uniforms } from "./layer";
import { JAW, Vertex, type Weights } from "./warp";

/** The layer overlaps the lips by this much, and fades out over them. */
const OVERLAP = 0.03;
/** Lips that are this far apart in the photo show its own upper teeth, which are then used. */
const SHOWS_TEETH = 0.09;

const SHADER = `
uniform vec3 enamel, flesh, photoUpper, photoLower;
uniform float sideLight, centre, halfWidth, top, slope, ownTeeth, parted, jaw, pursed, lipLine;

float onCurve(vec3 parabola, float x) { return dot(parabola, vec3(1, x, x * x)); }

/** The light that reaches a shaded tooth has come off the lips, so it is redder. */
vec3 inShade(float light) { return enamel * pow(vec3(light), vec3(.9, 1.15, 1.25)); }

/** A row of teeth: how much it covers this point, and how bright it is. Depth is from its edge. */
vec2 row(float x, float depth, float toothWidth) {
  // The row curves away, so the teeth look narrower towards the corners.
  float count = abs(x) / toothWidth * (1. + 1.5 * abs(x));
  float side = abs(fract(count) * 2. - 1.), soft = max(pixel, .006);
  float cover = smoothstep(-soft, soft, depth - .011 * pow(side, 5.));
  float groove = smoothstep(.72 - 4. * pixel, 1., side) * .17 / (1. + 25. * pixel);
  float light = (1. - groove - .05 * side * side) * mix(.9, 1., smoothstep(0., .03, depth));
  return vec2(cover * smoothstep(.42, .3, abs(x)), light * mix(1., .3, smoothstep(.04, .4, abs(x))));
}

void main() {
  float x = value.x - centre, belowUpper = value.z, aboveLower = value.w;
  float y = value.y - top - slope * x, gap = belowUpper + aboveLower;
  float lit = 1. + 1.5 * sideLight * x;
  // Rounded lips stand in front of the teeth, and hide them.
  float shown = 1. - .95 * smoothstep(.1, .85, pursed);

  vec3 red = flesh * vec3(1, .68, .68);
  float tongue = smoothstep(-.05, .07, y - lipLine - .07 - .35 * jaw - .9 * x * x);
  vec3 seen = red * mix(.17, .7, tongue * smoothstep(.36, .05, abs(x)));

  float bite = lipLine + .05;
  vec2 lower = row(x, y - bite + .004 - .8 * jaw + .2 * x * x, .07);
  float lowerLight = lower.y * lit * mix(.88, .62, smoothstep(0., .1, jaw));
  seen = mix(seen, inShade(lowerLight), lower.x * shown * shown);

  if (ownTeeth > 0.) {
    // The photo's teeth are between its lips.
    float across = x / halfWidth, margin = .016 + pixel / 2.;
    float from = onCurve(photoUpper, across) + margin, to = onCurve(photoLower, across) - margin;
    vec3 own = photoAt(vec2(value.x, clamp(value.y, from, max(from, to)))).rgb;
    seen = mix(seen, own, shown * smoothstep(margin, -margin, value.y - to));
  } else {
    vec2 upper = row(x, bite - .3 * x * x - y, .135);
    seen = mix(seen, inShade(upper.y * lit), upper.x * shown);
  }

  // The lips cast shadows, and little light enters a narrow gap.
  float shade = mix(.5, 1., smoothstep(0., .04, belowUpper));
  shade *= mix(.68, 1., smoothstep(0., .025, aboveLower)) * mix(.4, 1., smoothstep(0., .07, gap));
  seen = mix(red * .22, seen, shade);

  float soft = max(pixel, .007);
  float cover = smoothstep(-soft, soft, belowUpper) * smoothstep(-soft, soft, aboveLower);
  colour = vec4(seen, 1) * cover * smoothstep(0., .015, gap);

  // Lips that are parted in the photo have no line of their own where they meet.
  float outside = max(0., -min(belowUpper, aboveLower));
  float line = .7 * exp(-outside / .011) + .2 * smoothstep(${OVERLAP}, 0., outside);
  line *= parted * mix(1., .45, smoothstep(0., .05, gap)) * smoothstep(${OVERLAP}, .02, outside);
  colour += (1. - colour.a) * line * smoothstep(1., .8, abs(x) / halfWidth) * vec4(red * vec3(.44, .33, .28), 1);
}`;

/** The lips' edges in one column, and which of them a vertex is on. */
interface Edge {
  upper: Vertex;
  lower: Vertex;
  isLower: boolean;
}

export class MouthInterior {
  private readonly layer: Layer<Edge>;

  constructor(gl: WebGL2RenderingContext, face: Features, shared: Uniforms) {
    const { mouth } = face;
    const columns = mouthColumns(mouth).map((x) => {
      const upper = new Vertex(face, x, mouth.upper(x));
      const lower = new Vertex(face, x, mouth.lower(x), true);
      return [false, true].map((isLower) => ({ upper, lower, isLower }));
    });
    const { x: centre, y: top, halfWidth, height } = mouth;
    this.layer = new Layer(gl, SHADER, columns, {
      ...shared,
      centre,
      top,
      halfWidth,
      photoUpper: parabola((across) => mouth.upper(centre + across * halfWidth)),
      photoLower: parabola((across) => mouth.lower(centre + across * halfWidth)),
      slope: (mouth.upper(centre + halfWidth) - mouth.upper(centre - halfWidth)) / (2 * halfWidth),
      lipLine: 0.38 * height,
      parted: Math.min(1, height / SHOWS_TEETH),
      ownTeeth: Number(height > SHOWS_TEETH),
    });
  }

  draw(weights: Weights): void {
    const shapes = Object.keys(JAW) as (keyof typeof JAW)[];
    const jaw = shapes.reduce((sum, shape) => sum + JAW[shape] * weights[shape], 0);
    this.layer.draw(
      ({ upper, lower, isLower }) => {
        const [vertex, overlap] = isLower ? [lower, OVERLAP] : [upper, -OVERLAP];
        const [screenX, screenY] = vertex.onScreen(weights);
        const [[x, top], [, bottom]] = [upper.onHead(weights), lower.onHead(weights)];
        const y = (isLower ? bottom : top) + overlap;
        return [screenX, screenY + overlap, x, y, y - top, bottom - y];
      },
      { jaw, pursed: weights.round },
    );
  }
}

/** Where the mesh's columns cross the mouth: closest at the corners, where the lips curve most. */
export function mouthColumns({ x, halfWidth }: Opening): number[] {
  return spaced(-1.2, 1.2, 21).map((angle) => x + (halfWidth * Math.sin(angle)) / Math.sin(1.2));
}

/** The coefficients of a parabola through the middle of a lip. */
function parabola(heightAt: (across: number) => number): number[] {
  const side = 0.7;
  const [left, middle, right] = [heightAt(-side), heightAt(0), heightAt(side)];
  return [middle, (right - left) / (2 * side), ((left + right) / 2 - middle) / side ** 2];
}
