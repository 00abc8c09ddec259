/** A grid of vertices that WebGL draws with one fragment shader. */

import type { Point } from "./landmarks";

/** A vertex's position, and four numbers that the fragment shader gets as `value`. */
export type Attributes = [...Point, number, number, number, number];
export type Uniforms = Record<string, number | number[]>;

const FLOATS = 6;
const BYTES = Float32Array.BYTES_PER_ELEMENT;

const SHARED = `#version 300 es
precision highp float;
uniform vec3 toPhotoX, toPhotoY;
vec2 inPhoto(vec2 at) { return vec2(dot(toPhotoX, vec3(at, 1)), dot(toPhotoY, vec3(at, 1))); }
`;
const VERTEX_SHADER = `${SHARED}
layout(location = 0) in vec2 position;
layout(location = 1) in vec4 given;
out vec4 value;
void main() {
  value = given;
  gl_Position = vec4((inPhoto(position) * 2. - 1.) * vec2(1, -1), 0, 1);
}`;
const FRAGMENT_HEADER = `${SHARED}
uniform sampler2D photo;
uniform float pixel;
in vec4 value;
out vec4 colour;
vec4 photoAt(vec2 at) { return texture(photo, inPhoto(at)); }
`;

export class Layer<Item> {
  private readonly program: WebGLProgram;
  private readonly array: WebGLVertexArrayObject;
  private readonly buffer: WebGLBuffer;
  private readonly items: Item[];
  private readonly data: Float32Array;
  private readonly indexCount: number;

  constructor(
    private readonly gl: WebGL2RenderingContext,
    fragmentShader: string,
    columns: Item[][],
    constants: Uniforms,
  ) {
    this.program = link(gl, FRAGMENT_HEADER + fragmentShader);
    this.use(constants);
    this.items = columns.flat();
    this.data = new Float32Array(this.items.length * FLOATS);

    gl.bindVertexArray((this.array = gl.createVertexArray()));
    gl.bindBuffer(gl.ARRAY_BUFFER, (this.buffer = gl.createBuffer()));
    gl.vertexAttribPointer(0, 2, gl.FLOAT, false, FLOATS * BYTES, 0);
    gl.vertexAttribPointer(1, 4, gl.FLOAT, false, FLOATS * BYTES, 2 * BYTES);
    gl.enableVertexAttribArray(0);
    gl.enableVertexAttribArray(1);
    const indices = triangles(columns.length, columns[0]!.length);
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, indices, gl.STATIC_DRAW);
    this.indexCount = indices.length;
  }

  draw(place: (item: Item) => Attributes, uniforms: Uniforms = {}): void {
    const { gl } = this;
    this.items.forEach((item, index) => this.data.set(place(item), index * FLOATS));
    this.use(uniforms);
    gl.bindVertexArray(this.array);
    gl.bindBuffer(gl.ARRAY_BUFFER, this.buffer);
    gl.bufferData(gl.ARRAY_BUFFER, this.data, gl.STREAM_DRAW);
    gl.drawElements(gl.TRIANGLES, this.indexCount, gl.UNSIGNED_SHORT, 0);
  }

  private use(uniforms: Uniforms): void {
    this.gl.useProgram(this.program);
    for (const [name, value] of Object.entries(uniforms)) {
      const location = this.gl.getUniformLocation(this.program, name);
      if (typeof value === "number") this.gl.uniform1f(location, value);
      else this.gl.uniform3fv(location, value);
    }
  }
}

/** Evenly spaced numbers, both ends included. */
export function spaced(from: number, to: number, count: number): number[] {
  return Array.from({ length: count }, (_, index) => from + ((to - from) * index) / (count - 1));
}

function triangles(columns: number, rows: number): Uint16Array {
  const indices = [];
  for (let at = 0; at < (columns - 1) * rows; at++) {
    if ((at + 1) % rows) indices.push(at, at + 1, at + rows, at + 1, at + rows + 1, at + rows);
  }
  return new Uint16Array(indices);
}

function link(gl: WebGL2RenderingContext, fragmentShader: string): WebGLProgram {
  const program = gl.createProgram();
  const attach = (type: GLenum, source: string) => {
    const shader = gl.createShader(type)!;
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
    return shader;
  };
  attach(gl.VERTEX_SHADER, VERTEX_SHADER);
  const fragment = attach(gl.FRAGMENT_SHADER, fragmentShader);
  gl.linkProgram(program);
  if (gl.getProgramParameter(program, gl.LINK_STATUS)) return program;
  throw new Error(gl.getShaderInfoLog(fragment) || gl.getProgramInfoLog(program) || "no shader");
}
