/**
 * Posts the messages of one turn of the event loop together. Waking another thread costs far more than
 * copying a message to it.
 */
export function inBatches<Message>(post: (batch: Message[]) => void): (message: Message) => void {
  const waiting: Message[] = [];
  return (message) => {
    if (waiting.push(message) === 1) setImmediate(() => post(waiting.splice(0)));
  };
}
