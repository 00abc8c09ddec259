/** Draws one eye over the skin: the eyeball shifts with the gaze, and the upper lid closes. */

import type { Pose } from "../pose";
import type { Features, Opening } from "./landmarks";
import { Layer, spaced, type Uniforms } from "./layer";
import { Vertex, type Weights } from "./warp";

const ABOVE = 0.12;
const BELOW = 0.05;

const SHADER = `
uniform float blink, gazeX, gazeY, centre, halfWidth;
const float LASHES = .028, LID = ${ABOVE};

void main() {
  float x = value.x, y = value.y, upper = value.z, lower = value.w;
  float across = abs(x - centre) / halfWidth, height = lower - upper;

  float inside = smoothstep(-.004, .016, y - upper) * smoothstep(-.004, .012, lower - y);
  vec2 shift = vec2(.036 * gazeX, -.008 * gazeY) * inside * smoothstep(1., .45, across);
  vec3 eyeball = photoAt(vec2(x, y) - shift).rgb;

  // The lashes move with the lid's edge, and the skin above them stretches.
  float drop = blink * (height + .012 * smoothstep(0., .03, height)), edge = upper + drop;
  float stretch = clamp((y - upper + LID) / (LID - LASHES + drop), 0., 1.);
  vec3 lid = photoAt(vec2(x, min(y - drop * stretch, upper - .006 * blink))).rgb;

  // Above an open eye there is a crease, which a closed lid lacks. Smooth skin is under the eye.
  vec3 skin = (photoAt(vec2(x - .03, lower + .09)) + photoAt(vec2(x + .03, lower + .09))
    + photoAt(vec2(x, lower + .13)) + photoAt(vec2(x, upper - .075))).rgb / 4.;
  float rounded = mix(1.03, .84, stretch * stretch) - .2 * across * across;
  float unfolded = smoothstep(.1, .55, stretch) * smoothstep(.008, .04, edge - y);
  lid = mix(lid, skin * pow(vec3(rounded), vec3(.8, 1.05, 1.15)), .62 * unfolded * smoothstep(0., .09, drop));
  lid *= 1. - .45 * smoothstep(0., .05, drop) * smoothstep(.034, .002, edge - y);

  float soft = max(pixel, .007);
  vec3 seen = mix(lid, eyeball, smoothstep(-soft, soft, y - edge));
  float cover = smoothstep(0., .03, y - upper + LID) * smoothstep(0., .02, lower + ${BELOW} - y);
  colour = vec4(seen, 1) * cover * smoothstep(1.1, 1., across);
}`;

export class Eye {
  private readonly layer: Layer<Vertex>;

  constructor(
    gl: WebGL2RenderingContext,
    face: Features,
    private readonly eye: Opening,
    shared: Uniforms,
  ) {
    const { x: centre, halfWidth } = eye;
    const columns = spaced(centre - 1.1 * halfWidth, centre + 1.1 * halfWidth, 19).map((x) =>
      spaced(eye.upper(x) - ABOVE, eye.lower(x) + BELOW, 6).map((y) => new Vertex(face, x, y)),
    );
    this.layer = new Layer(gl, SHADER, columns, { ...shared, centre, halfWidth });
  }

  draw(weights: Weights, { blink, gaze }: Pose): void {
    this.layer.draw(
      (vertex) => {
        const { x, y } = vertex;
        return [...vertex.onScreen(weights), x, y, this.eye.upper(x), this.eye.lower(x)];
      },
      { blink, gazeX: gaze.x, gazeY: gaze.y },
    );
  }
}
