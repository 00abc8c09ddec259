/** Parses a GLB file. If the file cannot be used, throws an error that says why. */

import type { Object3D } from "three";
import { MeshoptDecoder } from "three/addons/libs/meshopt_decoder.module.js";
import { GLTFLoader } from "three/addons/loaders/GLTFLoader.js";

const MAGIC = "glTF";
const FILE_LENGTH_OFFSET = 8;
const JSON_LENGTH_OFFSET = 12;
const JSON_OFFSET = 20;

/** Their decoders are large and run in workers, which the page's security policy forbids. */
const UNSUPPORTED = { KHR_draco_mesh_compression: "Draco", KHR_texture_basisu: "KTX2" };

export async function parseGlb(file: ArrayBuffer): Promise<Object3D> {
  const required = requiredExtensions(file);
  for (const [extension, name] of Object.entries(UNSUPPORTED)) {
    if (required.includes(extension)) throw new Error(`it needs ${name}, which is not supported`);
  }
  const { scene } = await new GLTFLoader().setMeshoptDecoder(MeshoptDecoder).parseAsync(file, "");
  return scene;
}

function requiredExtensions(file: ArrayBuffer): string[] {
  const text = (from: number, length: number) =>
    new TextDecoder().decode(file.slice(from, from + length));
  if (text(0, MAGIC.length) !== MAGIC) throw new Error("it is not a GLB file");
  try {
    const header = new DataView(file);
    if (file.byteLength < header.getUint32(FILE_LENGTH_OFFSET, true)) throw new RangeError();
    const length = header.getUint32(JSON_LENGTH_OFFSET, true);
    return JSON.parse(text(JSON_OFFSET, length)).extensionsRequired ?? [];
  } catch {
    throw new Error("the GLB file is damaged or cut short");
  }
}
