import type { Notice } from '../../../events/notice.ts';

export interface RefusedPort {
  addressId: string;
  port: number;
  /** True when another rule or a port forward has the port, so that it may become free. */
  isTaken: boolean;
  notice: Notice;
}

/** The ports for which CloudStack refused one load balancer a rule. They are remembered so that we do not keep asking. */
export class RefusedPorts {
  #ports: RefusedPort[] = [];

  add(port: RefusedPort): void {
    this.#ports.push(port);
  }

  on(addressId: string): RefusedPort[] {
    return this.#ports.filter((port) => port.addressId === addressId);
  }

  taken(): RefusedPort[] {
    return this.#ports.filter(({ isTaken }) => isTaken);
  }

  forgetTaken(): void {
    this.#ports = this.#ports.filter(({ isTaken }) => !isTaken);
  }

  forgetAll(): void {
    this.#ports = [];
  }
}
