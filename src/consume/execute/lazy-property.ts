/**
 * Gives a function that adds a getter to an object, as an own property, so that a spread copy has its value too.
 *
 * All those objects share one getter. V8 allocates the getters of an object literal in its old generation, from where
 * they would keep each whole batch alive until a full collection.
 */
function lazyProperty<Name extends string>(
  name: Name,
): <Owner extends object, Value>(owner: Owner, read: () => Value) => Owner & Readonly<Record<Name, Value>> {
  const source = Symbol(name);
  const descriptor = {
    enumerable: true,
    configurable: true,
    get(this: Record<symbol, () => unknown>): unknown {
      return this[source]!();
    },
  };
  return (owner, read) => {
    (owner as Record<symbol, unknown>)[source] = read;
    return Object.defineProperty(owner, name, descriptor) as never;
  };
}

export const withSignal = lazyProperty('signal');
export const withLogger = lazyProperty('logger');
