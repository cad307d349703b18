/** A pretend bank, which acts once for each key and remembers who asked. */
export class Bank {
  /** By key, in the order in which they were made. */
  payments = new Map();
  /** Requests that a real bank would have ignored or refused, and so lost. */
  complaints = [];
  #clock = 0;

  /** `request` is `{ step, place, tool?, slot?, reads?, terms, undoable }`. The same key again gives the same payment. */
  pay(key, request) {
    if (!this.payments.has(key)) this.payments.set(key, { ...request, key, receipt: this.payments.size + 1 });
    const payment = this.payments.get(key);
    if (payment.undoneAt)
      this.complaints.push(`${describePayment(payment)} was asked for under its key after its undo`);
    // A step that is under way keeps its key when a deploy gives it other reads.
    if (payment.place !== request.place || (payment.terms !== request.terms && payment.reads === request.reads))
      this.complaints.push(`the key of ${describePayment(payment)} came again for ${request.place}, ${request.terms}`);
    payment.askedAt = ++this.#clock;
    return payment;
  }

  /** As any undo must, it copes with finding nothing. */
  reverse(key, undoKey) {
    const payment = this.payments.get(key);
    if (!payment) return undefined;
    payment.undoKey ??= undoKey;
    if (payment.undoKey !== undoKey) this.complaints.push(`${describePayment(payment)} was undone under two keys`);
    payment.undoneAt ??= ++this.#clock;
    return payment;
  }

  get standing() {
    return [...this.payments.values()].filter(({ undoneAt }) => !undoneAt);
  }
}

export const describePayment = ({ receipt, tool, place, terms }) =>
  `payment ${receipt} (${tool ? `${tool} by ` : ""}${place}, ${terms})`;
