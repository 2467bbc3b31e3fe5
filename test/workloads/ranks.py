"""A distributed job on CPUs. Each rank adds its number to a sum, in the framework that FRAMEWORK names."""

import os

import torch
import torch.distributed as dist


def report() -> None:
    total = torch.tensor([dist.get_rank()])
    dist.all_reduce(total)
    os.write(1, f"rank {dist.get_rank()} of {dist.get_world_size()}: sum {total.item()}, threads {torch.get_num_threads()}\n".encode())


def with_lightning() -> None:
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch):
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

        def on_train_end(self):
            report()

    trainer = lightning.Trainer(
        accelerator="cpu", strategy="ddp", num_nodes=2, devices=2, max_steps=3, logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(16, 4)))


def main() -> None:
    framework = os.environ.get("FRAMEWORK")
    if framework == "lightning":
        with_lightning()
        return
    if framework == "accelerate":
        import accelerate

        accelerate.Accelerator(cpu=True)
    else:
        dist.init_process_group("gloo")
    report()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
