import type { Image } from "../src/protocol/agent.js";

/** Images within these limits are accepted however many a request has. A rejected image would end the session. */
const MAX_PIXELS = 2000;
const MAX_BYTES = 3_750_000;
const ACCEPTED_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** A pasted image, made smaller if it must be. Rejects if the file is not an image. */
export async function readImage(file: Blob): Promise<Image> {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, MAX_PIXELS / Math.max(bitmap.width, bitmap.height));
  let image = file;
  if (scale < 1 || file.size > MAX_BYTES || !ACCEPTED_TYPES.includes(file.type)) {
    const canvas = new OffscreenCanvas(
      Math.max(1, Math.round(bitmap.width * scale)),
      Math.max(1, Math.round(bitmap.height * scale)),
    );
    canvas.getContext("2d")?.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    image = await canvas.convertToBlob({ type: "image/webp", quality: 0.9 });
  }
  bitmap.close();
  return { mediaType: image.type as Image["mediaType"], data: await base64Of(image) };
}

function base64Of(blob: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve((reader.result as string).replace(/^.*?,/, ""));
    reader.onerror = () => reject(new Error("The image could not be read."));
    reader.readAsDataURL(blob);
  });
}
