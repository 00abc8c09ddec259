/** Renders the head and shoulders of a 3D model on a transparent canvas. */

import {
  ACESFilmicToneMapping,
  DirectionalLight,
  HemisphereLight,
  type Light,
  type Object3D,
  Scene,
  WebGLRenderer,
} from "three";

import type { FaceRenderer, Pose } from "../pose";
import { Body } from "./body";
import { Expression } from "./expression";
import { HeadCamera, normalizeModel } from "./framing";

export { parseGlb } from "./glb";

/** A higher pixel ratio lowers the frame rate and shows no more detail. */
const MAX_PIXEL_RATIO = 2;

export class Avatar implements FaceRenderer {
  private readonly scene = new Scene();
  private readonly expression: Expression;
  private readonly body: Body;
  private readonly camera = new HeadCamera();
  private readonly renderer: WebGLRenderer;
  private size = "";

  constructor(
    model: Object3D,
    readonly element: HTMLCanvasElement,
    context: WebGL2RenderingContext,
    private readonly onLost: () => void,
  ) {
    this.expression = new Expression(model);
    const figure = normalizeModel(model, this.expression.jawMorphs);
    this.body = new Body(figure, { turnEyes: !this.expression.movesEyes });
    // A skinned mesh's bounds do not follow its bones, so eyes and teeth would vanish.
    model.traverse((node) => (node.frustumCulled = false));
    this.scene.add(figure, ...studioLights());

    this.renderer = new WebGLRenderer({ canvas: element, context, alpha: true });
    this.renderer.setClearAlpha(0);
    this.renderer.toneMapping = ACESFilmicToneMapping;
    element.addEventListener("webglcontextlost", onLost);
  }

  draw(pose: Pose): void {
    this.fitCanvas();
    this.expression.show(pose);
    this.body.show(pose);
    this.renderer.render(this.scene, this.camera);
  }

  dispose(): void {
    this.element.removeEventListener("webglcontextlost", this.onLost);
    this.renderer.dispose();
    // This frees every buffer and texture at once.
    if (!this.renderer.getContext().isContextLost()) this.renderer.forceContextLoss();
  }

  private fitCanvas(): void {
    const { clientWidth: width, clientHeight: height } = this.element;
    const ratio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
    const size = `${width} ${height} ${ratio}`;
    if (size === this.size || !width || !height) return;
    this.size = size;
    this.renderer.setDrawingBufferSize(width, height, ratio);
    this.camera.fit(width / height);
  }
}

/** A warm key light and a cool fill. No back light: without shadows it would light the mouth. */
function studioLights(): Light[] {
  const lamp = (colour: number, intensity: number, x: number, y: number, z: number) => {
    const light = new DirectionalLight(colour, intensity);
    light.position.set(x, y, z);
    return light;
  };
  return [
    new HemisphereLight(0xffffff, 0xb8aca6, 1.1),
    lamp(0xfff6ee, 1.8, -1.2, 1.2, 2.5),
    lamp(0xe8f0ff, 0.7, 2, 0, 2),
  ];
}
